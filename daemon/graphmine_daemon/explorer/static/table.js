// Tables that are sorted and paginated through the address, and their CSV export.

const ROWS_PER_PAGE = 20;

// Returns the index of the first row to show. An offset beyond `rowCount` gives the last page.
function getOffset(rowCount = Infinity) {
  const offset = Math.max(Number.parseInt(address.get("offset"), 10) || 0, 0);
  return offset < rowCount ? offset : Math.max(Math.ceil(rowCount / ROWS_PER_PAGE) - 1, 0) * ROWS_PER_PAGE;
}

const slicePage = (rows) => rows.slice(getOffset(rows.length), getOffset(rows.length) + ROWS_PER_PAGE);
// Returns the address's `sort` if it is one of `keys`, or else the first key.
const getSortKey = (keys) => keys.find((key) => key === address.get("sort")) ?? keys[0];

// Returns a table whose body has the id `${id}-rows`. A column is { title, format(row) }, and may
// have `help`, `className` and `sortKey`. `sort` is { key, isAscending, getChanges(key) }.
function createTable(id, columns, rows, sort) {
  const createHeader = ({ title, help = "", className = "", sortKey }) => {
    const onclick = () => updateAddress(sort.getChanges?.(sortKey) ?? { sort: sortKey });
    const label = sortKey ? createElement("button", { id: `${id}-sort-${sortKey}`, onclick }, title) : title;
    const ariaSort = sortKey && sortKey === sort.key ? (sort.isAscending ? "ascending" : "descending") : null;
    return createElement("th", { scope: "col", title: help, className, ariaSort }, label);
  };
  const createRow = (row) => createElement("tr", {}, ...columns.map(
    ({ format, className = "" }) => createElement("td", { className }, format(row))));
  return createElement("table", { hidden: !rows.length },
    createElement("thead", {}, createElement("tr", {}, ...columns.map(createHeader))),
    createElement("tbody", { id: `${id}-rows` }, ...rows.map(createRow)));
}

const createCountColumn = (title, key, help, isSortable) =>
  ({ title, help, sortKey: isSortable && key, format: (row) => formatNumber(row[key]) });

// Returns the range of rows and the Previous and Next buttons. `total` counts unloaded rows too.
function createPagination(id, rowCount, emptyMessage, total = rowCount) {
  const offset = getOffset(rowCount);
  const end = Math.min(offset + ROWS_PER_PAGE, rowCount);
  const createButton = (title, newOffset, isDisabled) => createElement("button", {
    id: `${id}-${title.toLowerCase()}`, ariaDisabled: isDisabled, hidden: rowCount <= ROWS_PER_PAGE,
    onclick: ({ target }) => isDisabled || updateAddress({ offset: newOffset }, { anchor: target }),
  }, title);
  const range = `${formatNumber(offset + 1)} to ${formatNumber(end)} of ${formatNumber(rowCount)}`;
  const note = total > rowCount ? ` · the first of ${formatNumber(total)}` : "";
  return createElement("div", { className: "controls" },
    createElement("p", { id: `${id}-range`, className: "flex-grow muted" }, rowCount ? range + note : emptyMessage),
    createButton("Previous", Math.max(offset - ROWS_PER_PAGE, 0), offset === 0),
    createButton("Next", end, end === rowCount));
}

// Formats a cell as serialization/cells.py does. A list is a path.
function formatCsvCell(value) {
  if (typeof value !== "string" && !Array.isArray(value)) return String(value ?? "");
  const quoteText = (text) => `"${text.replaceAll('"', '""')}"`;
  const quoteStep = (step) => (/ |^"|^$/.test(step) ? quoteText(step) : step);
  const text = (Array.isArray(value) ? value.map(formatName).map(quoteStep).join(" ") : formatName(value))
    .replace(/^\s*[=+\-@＝＋－＠]/, "'$&"); // a spreadsheet would evaluate it
  return /[",]/.test(text) ? quoteText(text) : text;
}

// Makes the button `${id}-export` download `${id}.csv`. `getRows` resolves to objects with `keys`.
function bindExportButton(id, getKeys, getRows) {
  const button = getElement(`${id}-export`);
  button.onclick = async () => {
    let rows;
    try {
      rows = await getRows();
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      return setLiveRegionText(getElement(id).querySelector(".message"), `The export failed. ${error.message}`);
    }
    const keys = getKeys();
    const lines = [keys, ...rows.map((row) => keys.map((key) => formatCsvCell(row[key])))];
    const href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/csv" }));
    createElement("a", { href, download: `${id}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
}
