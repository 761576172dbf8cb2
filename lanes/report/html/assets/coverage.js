// Shows the run's coverage: the total in the header, and a table of the files that the reader can sort.

const [coverage] = readEmbedded("coverage");

// The total takes the colour of this outcome.
const OUTCOME_FOR_VERDICT = { met: "passed", missed: "failed", "not judged": "skipped" };

// Each button of the table has one of these orders. The files arrive with the least covered first.
const COVERAGE_ORDERS = {
  "least covered": () => 0,
  "most statements": (a, b) => b.statements - a.statements,
  "by path": (a, b) => a.path.localeCompare(b.path),
};
let coverageOrder = "least covered"; // This is kept here, so that it survives a change of the search.

function coverageBar(percent, outcome) {
  const covered = percent > 0 && element("span", { "data-outcome": outcome, style: `width: ${percent}%` });
  return element("div.meter.coverage-bar", {}, covered);
}

// Return the total for the page's header, or null if the run measured no coverage.
function coverageMeter() {
  if (!coverage) return null;
  const outcome = OUTCOME_FOR_VERDICT[coverage.verdict];
  const isJudged = coverage.verdict !== "not judged";
  const verdict = isJudged && element("span.legend-item", { "data-outcome": outcome }, `threshold ${coverage.verdict}`);
  const legend = element("div.flex-row", {}, element("strong", {}, `${coverage.display}% covered`), verdict);
  return element("div", {}, legend, coverageBar(coverage.percent, outcome));
}

function coverageCells({ path, percent, statements, missing }) {
  const covered = [element("span.number", {}, `${Math.floor(percent)}%`), coverageBar(percent, "passed")];
  return [
    element("code", {}, path),
    element("div.file-coverage", {}, covered),
    formatNumber(statements),
    element("code.faint", {}, missing),
  ];
}

// List the files whose path matches the search.
function coverageSection(search) {
  if (!coverage) return { total: 0 };
  const matches = coverage.files.filter((file) => search.matchesText(file.path));
  const list = element("div", {});
  const buttons = Object.keys(COVERAGE_ORDERS).map((order) => element("button", { click: () => sortBy(order) }, order));
  function sortBy(order) {
    coverageOrder = order;
    const files = matches.toSorted(COVERAGE_ORDERS[order]);
    list.replaceChildren(paginatedTable(["File", "Covered", "Statements", "Missing"], files, coverageCells));
    for (const button of buttons) button.ariaPressed = button.textContent === order;
  }
  sortBy(coverageOrder);
  const sortButtons = element("span.flex-row.align-end", {}, buttons);
  const toolbar = element("div.flex-row.test-filters", {}, element("span", {}, coverage.description), sortButtons);
  const omitted = coverage.file_count - coverage.files.length;
  const notice = omitted > 0 && element("p.faint", {}, `coverage.xml has ${formatCount(omitted, "more file")}.`);
  return { total: matches.length, content: element("div", {}, toolbar, list, notice) };
}
