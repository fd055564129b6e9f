// The funnel of the address's `step`, `within` and `by`; by default the first example.

const MAX_LISTED_DESTINATIONS = 4;
const SPLIT_KEYS = embeddedReport ? embeddedReport.funnel_keys :
  Object.keys(FILTER_EXAMPLES).filter((key) => !["visited", "since", "until"].includes(key));

function getQuery() {
  const example = address.has("step") ? null : overview.funnels[0];
  const within = address.get("within") ?? example?.within;
  return { step: example?.steps ?? address.getAll("step"), within, by: address.get("by") };
}

function createDestinations(step) {
  const createItem = (label, sessions) =>
    createRankingItem(label, createElement("span", {}, formatNumber(sessions)));
  const ranking = step.dropped_to.toSorted((left, right) => right.sessions - left.sessions);
  const listed = ranking.filter(({ kind }) => kind !== "other").slice(0, MAX_LISTED_DESTINATIONS);
  const otherCount = listed.reduce((count, { sessions }) => count - sessions, step.dropped);
  const [host] = resolvePage(step.page);
  return createElement("div", { className: "destinations" },
    createElement("span", { className: "falling" },
      `${formatNumber(step.dropped)} dropped out (${formatPercent(step.dropped / step.sessions)})`),
    createElement("ul", { className: "ranking" },
      ...listed.map((item) => createItem(createStepElement(host, item), item.sessions)),
      otherCount > 0 ? createItem(createMutedText("(elsewhere)"), otherCount) : ""));
}

function createStepItem(step, index, steps) {
  const details = [];
  if (index && step.step_conversion !== null) details.push(`${formatPercent(step.step_conversion)} of the previous step`);
  if (step.median_seconds !== null) details.push(`median ${formatDuration(step.median_seconds)} later`);
  if (step.similar?.length) details.push(`No such page. Try ${step.similar.map(formatName).join(" or ")}`);
  if (step.more_viewed) details.push(`${formatName(step.more_viewed)} is a separate page with more views`);
  return createElement("li", {},
    createElement("div", {},
      createElement("div", { className: "ranking-row" },
        createElement("strong", {}, `${index + 1}. ${formatName(step.page)}`),
        createElement("span", {}, `${formatCount(step.sessions, "session")} `,
          createElement("span", { className: "percentage" }, formatPercent(step.conversion)))),
      createBar(step.conversion ?? 0),
      createMutedText(details.join(" · "))),
    index < steps.length - 1 && step.dropped ? createDestinations(step) : "");
}

function createSegmentTable({ by, steps, segments }) {
  const createStepColumn = (_, index) => ({
    title: `Step ${index + 1}`,
    format: ({ steps: { [index]: { sessions, conversion } } }) =>
      `${formatNumber(sessions)}${index ? ` (${formatPercent(conversion)})` : ""}`,
  });
  const valueColumn = { title: `By ${by}`, format: ({ value }) => formatName(value) };
  return createTable("funnel-segment", [valueColumn, ...steps.map(createStepColumn)], segments);
}

new Panel("funnel", {
  renderInputs() {
    const { step, within, by } = getQuery();
    setControlValue(getElement("funnel-input"), joinSteps(step));
    setControlValue(getElement("funnel-within"), within ?? "");
    setControlValue(getElement("funnel-by"), by ?? "");
    getElement("funnel-examples").hidden = !overview.funnels.length;
    preserveFocus(() => setChildren("funnel-links", overview.funnels.map(({ name, steps, within }) =>
      createRankingItem(createElement("a", { className: "page", href: buildFragment({ step: steps, within }) },
        joinSteps(steps)), createMutedText(name ?? "")))));
  },
  getRequest: () => (getQuery().step.length ? ["api/funnel", { ...getQuery(), where: getConditions() }] : null),
  render(funnel) {
    const [first, last] = [funnel?.steps[0], funnel?.steps.at(-1)];
    setChildren("funnel-summary", !funnel ? ["Enter two or more pages."] : [
      createElement("strong", {}, first.sessions ? `${formatPercent(last.conversion)} convert: ` : ""),
      `${formatNumber(last.sessions)} of the ${formatCount(first.sessions, "session")} that reach the first ` +
        "step reach the last. ",
      createMutedText("Other pages may come between the steps."),
    ]);
    setChildren("funnel-steps", funnel?.steps.map(createStepItem) ?? []);
    setChildren("funnel-segments", funnel && address.get("by") ? [createSegmentTable(funnel)] : []);
  },
});

setChildren("funnel-by", [new Option("nothing", ""), ...SPLIT_KEYS.map((key) => new Option(key))]);
getElement("funnel-by").onchange = () => getElement("funnel-form").requestSubmit();
getElement("funnel-form").onsubmit = (event) => {
  event.preventDefault();
  const [text, within, by] = ["input", "within", "by"].map((name) => getElement(`funnel-${name}`).value.trim());
  updateAddress({ step: splitSteps(text), within, by });
};
