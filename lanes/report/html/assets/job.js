// One test, and one job's evidence.

function testRow(test, { open = false, withJob = true } = {}) {
  const cells = [
    badge(test.outcome),
    h("span.name", {}, test.title),
    h("span.faint.wide-only", {}, withJob ? test.job.id : test.location),
    h("span.number", {}, duration(test.seconds)),
  ];
  if (!(test.message || test.details || test.output)) return plainRow("test", cells);
  const body = () => [
    test.message && h("p.message", { "data-outcome": test.outcome }, withoutRepeats(test)),
    test.details && block(test.details),
    test.output && titled("Output", block(test.output)),
    withJob && test.location && h("p.faint.name", {}, test.location),
  ];
  return foldingRow("test", cells, body, open);
}

// pytest's traceback holds the whole message again.
function withoutRepeats({ message, details }) {
  const [first, ...rest] = message.split("\n");
  return rest.every((line) => details?.includes(line.trim())) ? first : message;
}

function jobEvidence(job, cases) {
  const notable = cases.filter(needsAttention).sort(worstFirst);
  const row = (test, index) => testRow(test, { open: index < 2, withJob: false });
  const pictures = job.pictures.map((picture) => figure(job, picture));
  return [
    notable.length > 0 && pagedCard(notable, row, 10),
    job.notes.map((note) => h("p.prose", {}, badge("skipped", "note"), " ", note)),
    pictures.length > 0 && h("div.pictures", {}, pictures),
    job.log && fold("End of the log", () => h("pre.log", { tabindex: 0 }, job.log), !notable.length),
    job.patch && fold("Patch", () => block(job.patch.split("\n").map(diffLine)), false),
    job.received.length > 0 && titled("Received from the jobs that it needs", receivedTable(job)),
    h("div.line", {}, job.rerun && command(job.rerun), job.files.map((path) => fileLink(job, path))),
  ];
}

const fold = (title, content, open) => h("div.card", {}, foldingRow("fold", [title], () => [content()], open));

function diffLine(line) {
  return h({ "+": "span.added", "-": "span.removed" }[line[0]] ?? "span", {}, `${line}\n`);
}

function figure(job, { path, url }) {
  const zoom = () => (button.ariaExpanded = button.ariaExpanded !== "true");
  const button = h("button", { "aria-expanded": false, click: zoom }, h("img", { src: url, alt: path }));
  return h("figure", {}, button, h("figcaption", {}, fileLink(job, `artifacts/${path}`, path)));
}

function command(text) {
  const code = h("code", {}, text);
  // The clipboard API is closed to pages from plain HTTP, which is how many CI servers serve this one.
  function copy(event) {
    getSelection().selectAllChildren(code);
    if (document.execCommand("copy")) event.target.textContent = "Copied";
  }
  return h("span.line.command", {}, code, h("button", { click: copy }, "Copy"));
}

function table(headings, items, cells) {
  const body = h("tbody", {});
  const head = h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text))));
  const more = paged(body, items, (item) => h("tr", {}, cells(item).map((cell) => h("td", {}, cell))), 25);
  return h("div.card.scrolls", {}, h("table", {}, head, body), more);
}

const fileFacts = (file) => [h("span.number", {}, size(file.size)), h("code.digest", {}, file.sha256)];

function receivedTable(job) {
  return table(["File", "Size", "SHA-256"], job.received, (file) => [h("code", {}, file.path), ...fileFacts(file)]);
}
