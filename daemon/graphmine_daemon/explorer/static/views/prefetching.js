// What browsers did with the hints, and the comparison with the holdout.

const MAX_PAGE_COUNT = 1000;

const formatDecimal = (value, digitCount, options) =>
  value.toLocaleString("en", { minimumFractionDigits: digitCount, maximumFractionDigits: digitCount, ...options });
const formatSeconds = (seconds) =>
  (seconds === null ? "–" : seconds < 10 ? `${formatDecimal(1000 * seconds, 0)} ms` : `${formatDecimal(seconds, 0)} s`);

function formatBytes(count) {
  if (count === null) return "–";
  const exponent = Math.min(Math.floor(Math.log10(count || 1) / 3), 4);
  const value = count / 1000 ** exponent;
  return `${formatDecimal(value, exponent && value < 10 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][exponent]}`;
}

const PERCENT_UNIT = { factor: 100, digitCount: 1, suffix: "%", differenceSuffix: " points" };
const MEASURES = {
  navigation_wait_seconds: { title: "Wait after a click", factor: 1000, digitCount: 0, suffix: " ms" },
  prefetched_share: { title: "Clicks served from a prefetch", ...PERCENT_UNIT },
  origin_requests: { title: "Page requests a session", factor: 1, digitCount: 2, suffix: "" },
  conversion: { title: "Conversion", ...PERCENT_UNIT },
};
const VERDICT_CLASSES = { hints_better: "rising", holdout_better: "falling" };
const DELIVERY_LABELS = { network: "The network", cache: "The browser's cache", prefetch: "A prefetch" };

const PAGE_COLUMNS = [
  { title: "Page", format: ({ host, page }) => createPathElement(host, [page]) },
  createCountColumn("Used", "used", "Prefetches that the visitor opened"),
  createCountColumn("Unused", "unused", "Prefetches that the visitor did not open"),
  createCountColumn("Failed", "failed", "Prefetches that got a redirect or an error"),
  { title: "Wasted", help: "Bytes of unused and failed prefetches", format: (row) => formatBytes(row.wasted_bytes) },
  { title: "Saved", help: "Server time of used prefetches: an upper bound on the wait saved", format: (row) => formatSeconds(row.saved_server_seconds) },
];
const WAIT_COLUMNS = [
  { title: "Served from", format: ({ delivery }) => DELIVERY_LABELS[delivery] },
  createCountColumn("Clicks", "reports"),
  { title: "Median wait", format: (row) => formatSeconds(row.median_seconds) },
];

const createTerm = (label, ...values) =>
  createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, ...values));
const createNote = (text) => createElement("span", { className: "interval" }, text);

function createMeasureItem({ name, funnel, hints, holdout, difference, interval, verdict, message }) {
  const { title, factor, digitCount, suffix, differenceSuffix = suffix } = MEASURES[name];
  const formatSigned = (value) => formatDecimal(value * factor, digitCount, { signDisplay: "exceptZero" });
  const createArmTerm = (label, { mean, sessions }) => createTerm(label,
    mean === null ? "–" : formatDecimal(mean * factor, digitCount) + suffix, createNote(formatCount(sessions, "session")));
  const differenceValues = !interval ? ["–"] : [
    createElement("span", { className: VERDICT_CLASSES[verdict] ?? "" }, formatSigned(difference) + differenceSuffix),
    createNote(`95%: ${interval.map(formatSigned).join(" to ")}`),
  ];
  return createElement("li", {},
    createElement("div", {},
      createElement("strong", {}, funnel === null ? title : `${title}: ${funnel}`),
      createElement("p", { className: "muted" }, message)),
    createElement("dl", {},
      createArmTerm("With hints", hints), createArmTerm("Holdout", holdout), createTerm("Difference", ...differenceValues)));
}

function describeComparison({ status, message, holdout, since, excluded_sessions: excludedCount }, mode) {
  if (status !== "ready") return message;
  const start = since && new Date(1000 * since).toISOString().slice(0, 16).replace("T", " ");
  return [
    mode === "off" && "Hints are off now; these sessions were served earlier.",
    `${formatPercent(holdout)} of visitors are in the holdout.`,
    start && `The compared sessions began on ${start} UTC or later.`,
    excludedCount && `Left out, as not served with these settings: ${formatCount(excludedCount, "session")}.`,
    message,
  ].filter(Boolean).join(" ");
}

new Panel("prefetching", {
  isAvailable: () => !embeddedReport,
  getRequest: () => ["api/prefetching", { limit: MAX_PAGE_COUNT }],
  render({ mode, sessions, prefetches, pages, waits, model, comparison, warning }) {
    const total = prefetches.used + prefetches.unused + prefetches.failed;
    getElement("prefetching-summary").textContent =
      `Prefetches by browsers, as the log shows them, in ${formatCount(sessions, "session")}. The filter does not apply.`;
    const createOutcomeTerm = (label, count) =>
      createTerm(label, formatNumber(count), total ? createNote(formatPercent(count / total)) : "");
    setChildren("prefetching-totals", [
      createOutcomeTerm("Used", prefetches.used),
      createOutcomeTerm("Unused", prefetches.unused),
      createOutcomeTerm("Failed", prefetches.failed),
      createTerm("Bytes wasted", formatBytes(prefetches.wasted_bytes)),
      createTerm("Server time wasted", formatSeconds(prefetches.wasted_server_seconds)),
      createTerm("Server time saved, at most", formatSeconds(prefetches.saved_server_seconds)),
    ]);
    getElement("holdout-summary").textContent = describeComparison(comparison, mode);
    setLiveRegionText(getElement("holdout-warning"), warning ?? "");
    setChildren("holdout-measures", comparison.measures.map(createMeasureItem));
    setChildren("prefetching-waits", !waits.length ? [] :
      [createElement("h3", {}, "Waits that browsers reported"), createTable("waits", WAIT_COLUMNS, waits)]);
    setChildren("prefetching-pages", !total ? [] : [
      createElement("h3", {}, "Prefetches by page"),
      createTable("prefetching", PAGE_COLUMNS, slicePage(pages)),
      createPagination("prefetching", pages.length, "No prefetched page has enough visitors to be named."),
    ]);
    getElement("model-accuracy").textContent = !model.hints ? "" :
      `Model accuracy, whether or not a browser prefetched: ${formatPercent(model.hits / model.hints)} of ` +
      `${formatCount(model.hints, "sampled hint")} named the next page.`;
  },
});
