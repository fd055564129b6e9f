// Answers requests from the results that a standalone report stores; see explorer/report.py.
// It computes no query. For a result that it lacks, it names the command that prints it.

const quoteShellWord = (word) =>
  (/^[\w/=.:,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const isSamePage = (left, right) => {
  const [[leftHost, leftPage], [rightHost, rightPage]] = [left, right].map(resolvePage);
  return leftPage === rightPage && isOnHost(leftHost, rightHost);
};

// By path: the command and its options, and a function that finds the answer in a segment.
const STORED_ROUTES = {
  "explorer/overview": {
    getCommand: () => ["mine", { output: "html" }],
    findAnswer: (segment) => segment.overview ?? embeddedReport.overview,
  },
  "api/paths": {
    getCommand: ({ to, host }) => ["paths", { to, from: to, host }],
    describeLimit: ({ flows }) => `It has the flows of the ${formatCount(flows.length, "most viewed page")}.`,
    findAnswer({ flows }, parameters) {
      const [host, page] = resolvePage(parameters.to);
      const matches = flows.filter((flow) => flow.page === page && isOnHost(flow.host, parameters.host || host));
      const exactMatch = matches.find((flow) => normalizeHost(flow.host ?? "") === normalizeHost(parameters.host || host));
      if (exactMatch || matches.length < 2) return exactMatch ?? matches[0];
      const names = matches.map((flow) => formatPage(flow.host, page));
      throw new RequestError(`Several hosts have this page. Enter one of ${names.join(", ")}.`, 400);
    },
  },
  "api/funnel": {
    getCommand: ({ step, within, by }) => ["funnel", { step, within, by }],
    describeLimit: ({ where }) => "It has the example funnels, which include the [[funnels]] of the configuration" +
      (where ? "." : `, and every unsplit funnel of two or three of ${embeddedReport.funnel_pages.map(formatName).join(", ")}.`),
    findAnswer: ({ funnels }, { step: steps, within, by }) => funnels.find((funnel) =>
      (!by || funnel.by === by) && (funnel.within ?? "") === (within ?? "") &&
      funnel.steps.length === steps.length &&
      funnel.steps.every(({ page }, index) => isSamePage(page, steps[index]))),
  },
  "api/patterns": {
    getCommand: ({ goal }) => ["mine", { goal }],
    describeLimit: ({ goals }) => `It has the paths to ${formatCount(goals.length, "page")}.`,
    findAnswer({ goals }, { goal }) {
      const [host, page] = resolvePage(goal);
      const answer = goals.find((listing) => listing.goal === page);
      if (!answer || !host) return answer;
      const patterns = answer.patterns.filter((pattern) => isOnHost(pattern.host, host));
      return { ...answer, patterns, total: answer.total - answer.patterns.length + patterns.length };
    },
  },
  "api/pages": {
    getCommand: () => ["pages", {}],
    findAnswer({ pages: answer }, { search, sort, offset, limit }) {
      const terms = listSearchTerms(search ?? "");
      const rows = answer.pages
        .filter(({ host, page }) => terms.every((term) => normalizeSearchText((host ?? "") + page).includes(term)))
        .sort((left, right) => (right[sort] ?? -1) - (left[sort] ?? -1));
      const stored = answer.total > answer.pages.length ? answer.pages.length : null;
      return { ...answer, stored, total: rows.length, pages: rows.slice(offset, offset + limit) };
    },
  },
  "api/links": {
    getCommand: ({ kind }) => ["links", { kind }],
    findAnswer: ({ links }, { kind }) => links.find((answer) => answer.kind === kind),
  },
  "api/trends": {
    getCommand: ({ against }) => ["compare", { against }],
    describeLimit: () => "It compares each segment with the rest, and mobile with desktop.",
    findAnswer: ({ comparisons }, { against }) =>
      comparisons.find((answer) => answer.against === against.join("\n")),
  },
};

// Throws `RequestError` if the report does not store the answer.
function getStoredAnswer(path, parameters = {}) {
  const { getCommand, describeLimit, findAnswer } = STORED_ROUTES[path];
  const conditions = parameters.where ?? [];
  const segment = embeddedReport.segments.find(({ where }) => where === conditions.join("\n"));
  const answer = segment && findAnswer(segment, parameters);
  if (answer) return answer;
  const [command, options] = getCommand(parameters);
  const words = Object.entries({ ...options, where: [...embeddedReport.conditions, ...conditions] }).flatMap(
    ([name, values]) => [values].flat().filter(Boolean).map((value) => `--${name} ${quoteShellWord(value)}`));
  const limit = segment ? describeLimit?.(segment) ?? "" : "It has only the filters that are listed as segments.";
  throw new RequestError(`This report does not contain that answer. ${limit} Use the daemon's explorer, or run:\n` +
    `graphmine-stream ${command} LOG ${words.join(" ")}`, 400);
}
