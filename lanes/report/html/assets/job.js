// Builds the row of one test, and the evidence that appears when a job's row is expanded.

// Return a test's row, which can be expanded if the test has a message, details or output.
// With `showJob` the row names the test's job. Otherwise it shows the test's location in that cell.
function testRow(test, { open = false, showJob = true } = {}) {
  const cells = [
    badge(test.outcome),
    element("span.name", {}, test.title, test.reused && reusedBadge()),
    element("span.faint.wide-only", {}, showJob ? test.job.id : test.location),
    element("span.number", {}, formatDuration(test.seconds)),
  ];
  if (!(test.message || test.details || test.output)) return plainRow("test", cells);
  const buildBody = () => [
    test.message && element("p.message", { "data-outcome": test.outcome }, shortenedMessage(test)),
    test.details && textBlock(test.details),
    test.output && withHeading("Output", textBlock(test.output)),
    showJob && test.location && element("p.faint.name", {}, test.location),
  ];
  return expandableRow("test", cells, buildBody, open);
}

function reusedBadge() {
  const title = "This result is from an earlier run on the same inputs.";
  return element("span.badge.reused", { "data-outcome": "reused", title }, "reused");
}

// Return the test's message, cut to its first line if the details repeat the other lines, as pytest's tracebacks do.
function shortenedMessage({ message, details }) {
  const [firstLine, ...otherLines] = message.split("\n");
  const isRepeated = otherLines.every((line) => details?.includes(line.trim()));
  return isRepeated ? firstLine : message;
}

// Return the elements for a job's evidence: those of `cases` that failed or were flaky, then its hung tests, dumps,
// notes, images, log, patch, received files, rerun command and file links.
function jobEvidence(job, cases) {
  const failures = jobCauses(job, cases.filter(needsAttention));
  const failureRow = (tests, index) => causeRow(tests, { open: index < 2 });
  const images = job.images.map((image) => imageFigure(job, image));
  const buildLog = () => element("pre.log", { tabindex: 0 }, job.log);
  const buildPatch = () => textBlock(job.patch.split("\n").map(diffLine));
  const fileLinks = job.files.filter((path) => !isDump(path)).map((path) => fileLink(job, path));
  return [
    job.trial_results.length > 0 && trialsLink(job),
    failures.length > 0 && paginatedCard(failures, failureRow, 10),
    job.hung_tests.map((test) => hungTestCard(job, test)),
    dumpLinks(job),
    job.notes.map((note) => element("p.prose", {}, badge("skipped", "note"), " ", note)),
    images.length > 0 && element("div.images", {}, images),
    job.log && collapsibleCard("End of the log", buildLog, failures.length === 0 && !job.trials),
    job.patch && collapsibleCard("Patch", buildPatch),
    job.received.length > 0 && withHeading("Received from the jobs that it needs", receivedFilesTable(job)),
    element("div.flex-row", {}, job.rerun && copyableCommand(job.rerun), fileLinks),
  ];
}

// Return one line of a patch, coloured if it is added or removed.
function diffLine(line) {
  let selector = "span";
  if (line.startsWith("+")) selector = "span.added";
  if (line.startsWith("-")) selector = "span.removed";
  return element(selector, {}, `${line}\n`);
}

// Return a thumbnail that a click enlarges, with a link to the artifact below it.
function imageFigure(job, { path, url }) {
  const image = element("img", { src: url, alt: path });
  const button = element("button", { "aria-expanded": false, click: toggleZoom }, image);
  function toggleZoom() {
    button.ariaExpanded = button.ariaExpanded !== "true";
  }
  return element("figure", {}, button, element("figcaption", {}, fileLink(job, `artifacts/${path}`, path)));
}

// Return a command with a "Copy" button.
function copyableCommand(text) {
  const code = element("code", {}, text);
  // This uses execCommand because navigator.clipboard needs HTTPS, and many CI servers serve the page over plain HTTP.
  function copy(event) {
    getSelection().selectAllChildren(code);
    if (document.execCommand("copy")) event.target.textContent = "Copied";
  }
  return element("span.flex-row.command", {}, code, element("button", { click: copy }, "Copy"));
}

function sizeAndDigestCells(file) {
  return [element("span.number", {}, formatSize(file.size)), element("code.digest", {}, file.sha256)];
}

// Return a table of the artifacts that the job received from the jobs that it needs.
function receivedFilesTable(job) {
  const cellsOf = (file) => [element("code", {}, file.path), ...sizeAndDigestCells(file)];
  return paginatedTable(["File", "Size", "SHA-256"], job.received, cellsOf);
}
