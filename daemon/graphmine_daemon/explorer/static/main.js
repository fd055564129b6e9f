// The statistics, and the loop that polls the daemon's status.

const POLL_INTERVAL_MILLISECONDS = 2000;
const STATUS_TIMEOUT_MILLISECONDS = 3000;
const PROBE_TIMEOUT_MILLISECONDS = 1000;
// After a 401, since each request makes the browser prompt for the token.
const UNAUTHORIZED_POLL_INTERVAL_MILLISECONDS = 10_000;
const UNAUTHORIZED_MESSAGE = "The daemon rejects this page's token: http.token is new or has changed. " +
  "Enter it as the password when the browser asks, or reload the page.";

// The latest response of api/status; null in a report.
let daemonStatus = null;

function renderStatistics() {
  const snapshotStatistics = overview?.sessions ? [
    ["Sessions", overview.sessions],
    ["Paths", overview.paths],
    [overview.has_several_hosts ? "Lowest threshold" : "Threshold", overview.min_count],
  ] : [];
  const getLineCount = (outcome) => daemonStatus.lines[outcome] ?? 0;
  const ingestStatistics = daemonStatus ? [
    ["Lines read", getLineCount("page_view") + getLineCount("skipped") + getLineCount("rejected")],
    ["Views read", getLineCount("page_view")],
    ...(getLineCount("rejected") ? [["Lines rejected", getLineCount("rejected")]] : []),
    ["Open sessions", daemonStatus.open_sessions],
    ...(snapshotStatistics.length ? [] : [["Closed sessions", daemonStatus.window_sessions]]),
  ] : [];
  setChildren("statistics", [...snapshotStatistics, ...ingestStatistics].map(([label, value]) =>
    createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, formatNumber(value)))));
}

function renderExclusions(exclusions) {
  const total = exclusions.reduce((sum, { sessions }) => sum + sessions, 0);
  getElement("exclusions").hidden = !total;
  getElement("exclusions-summary").textContent = `Left out as bots: ${formatCount(total, "session")}`;
  const period = embeddedReport ? "The counts are of the whole input." :
    "bot_cohort is counted in the window, and the other reasons since the daemon first ran.";
  setChildren("exclusion-reasons", [
    ...exclusions.map(({ reason, description, sessions }) =>
      createRankingItem(`${reason}: ${description}`, createElement("span", {}, formatNumber(sessions)))),
    createMutedListItem(`${period} \`graphmine-stream sessions --dropped\` lists the sessions.`),
  ]);
}

function renderOverview(payload) {
  if (!payload) return;
  const isFirst = !overview;
  overview = payload;
  const [from, to] = [overview.span?.from, overview.span?.to].map(formatMinute);
  const conditions = embeddedReport?.conditions.map(formatCondition) ?? [];
  getElement("time-span").textContent = [...(from ? [`${from} to ${to} UTC`] : []), ...conditions].join(" · ");
  if (document.activeElement.list !== getElement("page-suggestions")) {
    setSuggestions("page-suggestions", listPageSuggestions());
  }
  renderStatistics();
  renderExclusions(overview.exclusions);
  return isFirst ? restorePosition() : renderViews();
}

function renderDaemonState(state, messages) {
  setLiveRegionText(getElement("daemon-state"), state);
  setLiveRegionText(getElement("notice"), messages.join("\n"));
  getElement("daemon-state").classList.toggle("waiting", state !== "Live");
}

// A request also stalls while the browser prompts for a token. One without credentials causes no
// prompt, so a 401 to it tells that case from a daemon that does not answer.
async function requestStatus() {
  const controller = new AbortController();
  let isPending = true;
  let timer;
  const checkStalledRequest = async () => {
    const options = { credentials: "omit", signal: AbortSignal.timeout(PROBE_TIMEOUT_MILLISECONDS) };
    const response = await fetch(buildUrl("api/status", { probe: true }), options).catch(() => null);
    if (!isPending) return;
    if (response?.status !== 401) return controller.abort();
    renderDaemonState("Token required", [UNAUTHORIZED_MESSAGE]);
    timer = setTimeout(checkStalledRequest, STATUS_TIMEOUT_MILLISECONDS);
  };
  timer = setTimeout(checkStalledRequest, STATUS_TIMEOUT_MILLISECONDS);
  try {
    return await requestJson("api/status", {}, controller.signal);
  } finally {
    isPending = false;
    clearTimeout(timer);
  }
}

function renderStatus(status) {
  if (status.verified_at !== daemonStatus?.verified_at) expireResults();
  daemonStatus = status;
  const problems = [...status.warnings, ...status.limits].map(({ message }) => message);
  renderDaemonState(status.waiting.length ? "Waiting" : "Live", [...status.waiting, ...problems]);
  renderStatistics();
  refreshPanels(false);
  dispatchEvent(new Event("daemonresponse"));
}

async function pollDaemon() {
  let interval = POLL_INTERVAL_MILLISECONDS;
  try {
    if (!document.hidden) renderStatus(await requestStatus());
  } catch (error) {
    if (error.status === 401) {
      renderDaemonState("Token required", [UNAUTHORIZED_MESSAGE]);
      interval = UNAUTHORIZED_POLL_INTERVAL_MILLISECONDS;
    } else {
      renderDaemonState(error.status ? `Error ${error.status}` : "No answer",
        [navigator.onLine ? error.message : "This device is offline. Retrying."]);
      for (const panel of panels) panel.abortRequest();
    }
  }
  setTimeout(pollDaemon, interval);
}

for (const input of document.querySelectorAll("input")) {
  Object.assign(input, { autocomplete: "off", autocapitalize: "off", spellcheck: false });
}
if (embeddedReport) {
  renderOverview(embeddedReport.overview);
  setChildren("segment", embeddedReport.segments.map(
    ({ where }) => new Option(where ? formatCondition(where) : "All sessions", where)));
  renderFilter();
  if (!overview.sessions) setLiveRegionText(getElement("notice"), "The input contains no sessions.");
} else {
  new Panel("overview", {
    getRequest: () => (daemonStatus?.verified_at ? ["explorer/overview"] : null),
    render: renderOverview,
  });
  pollDaemon();
}
