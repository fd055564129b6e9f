// How visitors reach and leave the address's `page`, by default the most viewed one.

const DEFAULT_DEPTH = innerWidth < 900 ? 1 : 2;
let currentFlow = null;
let drawnInputs = []; // what the diagram was last drawn from

const getDepth = () => [1, 2, 3].find((depth) => `${depth}` === address.get("depth")) ?? DEFAULT_DEPTH;
const getSelectedPage = () =>
  (address.get("page") ? [address.get("host"), address.get("page")] : splitHost(overview.viewed[0]));

function createBranchList(flow, branches, depth) {
  return createElement("ul", { className: "ranking" }, ...branches.map((branch) => createRankingItem(
    createStepElement(flow.host, branch),
    createElement("span", {}, `${formatNumber(branch.views)} `,
      createElement("span", { className: "percentage" }, formatPercent(branch.views / flow.views))),
    ...(depth > 1 && branch.branches.length ? [createBranchList(flow, branch.branches, depth - 1)] : []),
  )));
}

function createSummary(flow) {
  if (!flow.page) {
    const links = flow.similar.flatMap((page) => [" ", createPageLink("", page)]);
    return ["This page has no views, or is below the privacy threshold.", links.length ? " Try" : "", ...links];
  }
  const name = createElement("strong", {}, formatPage(flow.host, flow.page));
  if (!flow.views) return [name, " has no views in these sessions."];
  const hasSeveralClicks = flow.after.reduce((sum, { views }) => sum + views, 0) > flow.views;
  return [
    name,
    ` has ${formatCount(flow.views, "view")} in ${formatCount(flow.sessions, "session")}, ` +
      `${formatPercent(flow.sessions / flow.window_sessions)} of ` +
      `${getConditions().length ? "the selected" : "all"} sessions. `,
    createMutedText("The percentages below are of those views" +
      (hasSeveralClicks ? "; after Back, one view has several clicks." : ".")),
  ];
}

// plotly.js is loaded only now: evaluating it blocks the page for about a second.
async function renderDiagram() {
  if (!currentFlow?.views) return;
  const isLoaded = await loadPlotly();
  const [flow, container] = [currentFlow, getElement("flow-chart-container")];
  setLiveRegionText(getElement("flow-chart-error"),
    isLoaded ? "" : "The diagram's script, plotly.js, could not be loaded. Retrying.");
  getElement("flow-lists").open ||= !isLoaded;
  const inputs = [flow, getDepth(), container.clientWidth, getThemeColor("text")];
  if (!isLoaded || !flow.views || !container.clientWidth) return;
  if (inputs.every((input, index) => input === drawnInputs[index])) return;
  drawnInputs = inputs;
  await drawDiagram(flow, getDepth(),
    (page) => updateAddress({ page, host: overview.has_several_hosts && flow.host }));
}

new Panel("flow", {
  renderInputs: () => setControlValue(getElement("flow-page"), formatPage(...getSelectedPage())),
  getRequest() {
    const [host, page] = getSelectedPage();
    const limit = overview.branches;
    return ["api/paths", { to: page, from: page, host, depth: getDepth(), limit, where: getConditions() }];
  },
  render(flow) {
    currentFlow = flow;
    setChildren("flow-summary", createSummary(flow));
    getElement("flow-chart-container").hidden = getElement("flow-lists").hidden = !flow.views;
    setChildren("flow-before", [createBranchList(flow, flow.before, getDepth())]);
    setChildren("flow-after", [createBranchList(flow, flow.after, getDepth())]);
    return renderDiagram();
  },
});

getElement("flow-depth").dataset.default = DEFAULT_DEPTH;
getElement("flow-lists").open = innerWidth < 600;
getElement("flow-form").onsubmit = (event) => {
  event.preventDefault();
  const text = getElement("flow-page").value.trim();
  const name = overview.viewed.find((name) => formatPage(...splitHost(name)) === text);
  const [host, page] = name ? splitHost(name) : ["", text];
  updateAddress({ page, host: overview.has_several_hosts && host });
};
let resizeTimer;
addEventListener("resize", () => {
  clearTimeout(resizeTimer);
  resizeTimer = setTimeout(renderDiagram, 200);
});
addEventListener("daemonresponse", renderDiagram); // retries a failed plotly.js
matchMedia("(prefers-color-scheme: dark)").onchange = renderDiagram;
