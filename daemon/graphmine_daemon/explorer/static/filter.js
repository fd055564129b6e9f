// The filter bar, which edits the `where` parameters. A report offers its stored segments instead.

// By filter key, the placeholder of its value.
const FILTER_EXAMPLES = {
  device: "mobile", browser: "safari", source: "search", referrer: "*.example.com", campaign: "spring*",
  country: "DE", host: "www.example.com", entry: "/blog/*", visited: "/pricing",
  since: "2026-10-05", until: "2026-10-05T18:00",
};

const getConditions = () => address.getAll("where");
const formatCondition = (condition) => formatName(condition).replace(/^(\w+)(!?)=/,
  (_, key, negation) => (["since", "until"].includes(key) ? `${key} ` : `${key} is ${negation && "not "}`));

const formatMinute = (timestamp) => timestamp?.slice(0, 16).replace("T", " ");

// The response of api/segments. It scans every session, so it is requested only when needed.
let segmentRequest = null;

async function renderFilterSuggestions() {
  if (segmentRequest?.version !== resultVersion) {
    segmentRequest = { version: resultVersion, promise: requestJson("api/segments") };
  }
  const response = await segmentRequest.promise.catch(() => (segmentRequest = null));
  const key = getElement("filter-key").value;
  const values = response?.segments[key]?.map(({ value }) => formatName(value)) ?? [];
  setSuggestions("filter-suggestions", key === "visited" ? listPageSuggestions() : values);
}

const listPageSuggestions = () => overview.viewed.map((name) => formatPage(...splitHost(name)));

// `counts` has the `selected_sessions` and `rounded` of a result; null clears the summary.
function renderFilterSummary(counts) {
  const bounds = Object.entries(counts?.rounded ?? {}).map(([key, time]) => `${key} ${formatMinute(time)} UTC`);
  setLiveRegionText(getElement("filter-summary"), counts && getConditions().length ?
    `${formatNumber(counts.selected_sessions)} of ${formatCount(overview.sessions, "session")}` +
    (bounds.length ? `. Rounded for privacy: ${bounds.join(", ")}` : "") : "");
}

let renderedConditions = null;

function renderFilter() {
  const conditions = getConditions();
  getElement("filter").hidden = !overview.viewed.length;
  if (renderedConditions !== conditions.join("\n")) renderFilterSummary(null);
  renderedConditions = conditions.join("\n");
  setChildren("conditions", conditions.map((condition) => {
    const onclick = () => {
      if (conditions.length === 1) getElement(embeddedReport ? "segment" : "filter-key").focus();
      updateAddress({ where: conditions.filter((other) => other !== condition) });
    };
    const label = formatCondition(condition);
    return createElement("li", {}, createElement("button", { onclick, ariaLabel: `Remove ${label}` }, `${label} ×`));
  }));
  if (embeddedReport) getElement("segment").value = renderedConditions;
}

function updateFilterInputs() {
  const key = getElement("filter-key").value;
  getElement("filter-operator").hidden = ["since", "until"].includes(key);
  getElement("filter-value").placeholder = `e.g. ${FILTER_EXAMPLES[key]}`;
}

getElement("filter-form").hidden = Boolean(embeddedReport);
getElement("segment-label").hidden = !embeddedReport;
setChildren("filter-key", Object.keys(FILTER_EXAMPLES).map((key) => new Option(key)));
updateFilterInputs();
getElement("filter-key").onchange = updateFilterInputs;
getElement("filter-value").onfocus = renderFilterSuggestions;
getElement("filter-form").onsubmit = (event) => {
  event.preventDefault();
  const [key, operator, value] = ["key", "operator", "value"].map((name) => getElement(`filter-${name}`));
  const condition = `${key.value}${operator.hidden ? "=" : operator.value}${value.value.trim()}`;
  value.value = "";
  updateAddress({ where: [...new Set([...getConditions(), condition])] });
};
getElement("segment").onchange = ({ target }) => updateAddress({ where: target.value });
