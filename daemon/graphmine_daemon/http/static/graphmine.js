// graphmine-stream: reports navigation waits and route changes, and applies prefetch hints in
// browsers without Speculation Rules. It stores nothing, and requests only this page's origin.
(() => {
  "use strict";
  const LOADED = Symbol.for("graphmine");
  const HOVER_MS = 65;
  const IGNORED_LINKS =
    "[rel~=nofollow],[download],.no-prefetch,.no-prefetch *,[onclick],[data-method],[data-turbo-method]";
  const ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8";

  const savesData =
    navigator.connection?.saveData || matchMedia("(prefers-reduced-data: reduce)").matches;
  if (window[LOADED] || top !== self || savesData) return;
  window[LOADED] = true;

  const pendingHints = new Set(); // absolute URLs that may be prefetched and have not been
  const getPage = (url) => url.pathname + url.search;
  const ignoreError = () => {};
  const sendRequest = (page, options) =>
    fetch(location.origin + page, { priority: "low", referrerPolicy: "same-origin", ...options });

  function sendBeacon(type, waitMs, url, referrer) {
    const options = { referrer: referrer.href, keepalive: true };
    sendRequest(`/graphmine-beacon/${type}/${waitMs}${getPage(url)}`, options).catch(ignoreError);
  }

  function reportWait(entry, url) {
    if (entry.type !== "navigate" && entry.type !== "prerender") return;
    // Chromium's responseEnd is 0 if a prefetch had ended before the click.
    const endMs = Math.max(entry.responseStart, entry.responseEnd);
    const waitMs = Math.max(0, Math.round(endMs - (entry.activationStart ?? 0)));
    let type = entry.transferSize || entry.workerStart ? "network" : "cache";
    if (entry.deliveryType === "navigational-prefetch") type = "prefetch";
    if (entry.activationStart) type = "prerender";
    sendBeacon(type, waitMs, url, url);
  }

  function watchRoutes(previous) {
    function reportRoute(navigationType) {
      const url = new URL(location.href);
      // A replaced query is the same view, with another filter or without its campaign.
      const isNewQuery = url.search !== previous.search && navigationType !== "replace";
      if (url.pathname !== previous.pathname || isNewQuery) {
        pendingHints.clear();
        sendBeacon("route", 0, url, previous);
      }
      previous = url;
    }
    reportRoute("replace");
    window.navigation?.addEventListener?.("currententrychange", (event) =>
      reportRoute(event.navigationType),
    );
  }

  // fetch() obeys the page's cache headers. Firefox would reuse a <link rel=prefetch> without
  // any for five minutes, even after a login.
  function prefetchLink(link) {
    const url = link.origin + getPage(link);
    if (link.matches(IGNORED_LINKS) || getPage(link) === getPage(location)) return;
    if (!pendingHints.delete(url)) return;
    const options = { headers: { Accept: ACCEPT, Purpose: "prefetch" }, redirect: "manual" };
    sendRequest(getPage(link), options)
      .then((response) => response.blob())
      .catch(ignoreError);
  }

  async function applyHints() {
    const page = encodeURIComponent(location.pathname);
    const response = await sendRequest(`/speculation-rules?page=${page}&format=urls`);
    // While the daemon is down, the proxy's response has neither list.
    const { immediate = [], hover = [] } = await response.json();
    for (const hint of [...immediate, ...hover]) pendingHints.add(location.origin + hint);
    for (const link of document.links) {
      if (immediate.includes(getPage(link))) prefetchLink(link);
    }
    let timer;
    for (const type of ["pointerover", "pointerout", "pointerdown"]) {
      const onPointer = (event) => {
        clearTimeout(timer);
        const link = event.target.closest?.("a[href]");
        if (!link || type === "pointerout") return;
        timer = setTimeout(prefetchLink, type === "pointerover" ? HOVER_MS : 0, link);
      };
      addEventListener(type, onPointer, { capture: true, passive: true });
    }
  }

  function start() {
    if (document.prerendering) {
      return document.addEventListener("prerenderingchange", start, { once: true });
    }
    if (document.readyState === "loading") {
      return document.addEventListener("DOMContentLoaded", start, { once: true });
    }
    const [entry] = performance.getEntriesByType("navigation");
    // The entry has the URL that was loaded, which a script may have changed since.
    const url = new URL(entry?.name ?? "", location.href);
    if (entry) reportWait(entry, url);
    watchRoutes(url);
    if (!HTMLScriptElement.supports?.("speculationrules")) applyHints().catch(ignoreError);
  }

  start();
})();
