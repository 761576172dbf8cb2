// Each section takes a search, and returns how many things it found and what to show for them.

function failuresSection(search) {
  const problems = [
    ...run.problems.map((text) => [text, []]),
    run.audit.missing.length && [`${count(run.audit.missing.length, "test")} did not report`, run.audit.missing],
    run.audit.duplicated.length && [
      `${count(run.audit.duplicated.length, "test")} ran more than once`,
      run.audit.duplicated,
    ],
  ].filter((problem) => problem && search.text(problem[0], problem[1].join("\n")));
  const failures = [...jobs.values()]
    .filter((job) => needsAttention(job) && (job.started != null || !["blocked", "cancelled"].includes(job.outcome)))
    .map((job) => ({ job, cases: job.cases.filter((test) => needsAttention(test) && search.test(test)) }))
    .filter(({ job, cases }) => cases.length || search.job(job))
    .sort((a, b) => a.job.allow_failure - b.job.allow_failure || worstFirst(a.job, b.job));
  const cards = [...problems.map(problemCard), failures.length && pagedStack(failures, failureCard, 10)];
  return [problems.length + failures.length, h("div.stack", {}, cards)];
}

function problemCard([text, names]) {
  const content = [h("p.prose", {}, text), names.length && block(names.join("\n"))];
  return h("div.card.padded.stack", { "data-outcome": "error" }, content);
}

function failureCard({ job, cases }, index) {
  const cells = [
    badge(job.outcome),
    h("span.name", {}, job.id),
    h("span.prose", {}, job.reason),
    h("span.number", {}, jobFacts(job, duration(job.seconds))),
  ];
  const row = foldingRow("failure", cells, () => jobEvidence(job, cases), index < 3);
  return h("div.card", { "data-outcome": job.outcome }, row);
}

function jobFacts(job, last) {
  const allowed = job.allow_failure && isTroubled(job) && "allowed to fail";
  return [allowed, job.attempts > 1 && count(job.attempts, "attempt"), last].filter(Boolean).join(" · ");
}

function gridSection(search) {
  const hasJob = (grid) => grid.rows.some(([, ids]) => ids.some((id) => id && search.job(jobs.get(id))));
  const found = grids.filter((grid) => hasJob(grid) || grid.differences.some(({ test }) => search.text(test)));
  return [found.length, pagedStack(found, gridCard, 10)];
}

function gridCard({ job: title, corner, columns, rows, differences, differing }) {
  const cell = (job) => job && h("a", { href: jobAddress(job), title: job.reason || job.id }, badge(job.outcome));
  const row = ([label, ids]) =>
    h("tr", {}, h("th", { scope: "row" }, label), ids.map((id) => h("td", {}, cell(jobs.get(id)))));
  const head = h("tr", {}, [corner, ...columns].map((text) => h("th", { scope: "col" }, text)));
  const body = h("tbody", {});
  const more = paged(body, rows, row, 25);
  const cells = h("div.scrolls", {}, h("table", {}, h("caption.name", {}, title), h("thead", {}, head), body), more);
  const list = h("div", {}, h("h3", {}, `${count(differing, "test")} with different results`));
  return h("div.card.grid", {}, cells, differing && h("div", {}, list, paged(list, differences, differenceRow, 5)));
}

function differenceRow({ test, cells }) {
  const where = Object.entries(cells).map(([status, labels]) =>
    h("span.faint", {}, badge(status), ` ${labels.join(", ")}`),
  );
  return h("div.row.padded", {}, h("p.name", {}, test), h("p.line", {}, where));
}

const jobAddress = (job) => `#${new URLSearchParams({ job: job.id })}`;

function timelineSection(search) {
  const ran = [...jobs.values()].filter((job) => job.started != null);
  const start = ran.reduce((least, job) => Math.min(least, job.started), Infinity);
  // The time of a merged job is that of all its shards together, which ran side by side.
  const end = (job) => Math.min(job.started + job.seconds, Math.max(job.started, run.started + run.seconds));
  const length = ran.reduce((most, job) => Math.max(most, end(job) - start), 0);
  const share = (seconds) => `${(100 * seconds) / (length || 1)}%`;
  const found = [...jobs.values()].filter(search.job);
  found.sort((a, b) => (a.started ?? Number.MAX_VALUE) - (b.started ?? Number.MAX_VALUE));

  function row(job) {
    const bar = job.started != null && h("span.bar", { "data-outcome": job.outcome });
    if (bar) Object.assign(bar.style, { left: share(job.started - start), width: share(end(job) - job.started) });
    const cells = [
      badge(job.outcome),
      h("span.name", {}, job.id),
      h("span.faint.clipped.wide-only", {}, jobFacts(job, job.tests.total && count(job.tests.total, "test"))),
      h("span.number", {}, bar && duration(job.seconds)),
      bar ? h("span.track", {}, bar) : h("span.faint.clipped.wide-only", {}, job.reason),
    ];
    const body = () => [job.reason && h("p.prose", {}, job.reason), ...jobEvidence(job, job.cases)];
    const isSought = job.id === search.query || (search.active && found.length === 1);
    return foldingRow("job", cells, body, isSought && !needsAttention(job));
  }
  const marks = ["0", duration(length / 2), duration(length)].map((text) => h("span", {}, text));
  const ruler = length > 0 && h("div.ruler.cells", { "aria-hidden": true }, h("span.track", {}, marks));
  return [found.length, pagedCard(found, row, 50, ruler)];
}

function trajectorySection(search) {
  const found = [...jobs.values()]
    .filter((job) => job.trajectory)
    .sort(worstFirst)
    .map((job) => {
      const calls = job.trajectory.calls.map((call, index) => ({ ...call, position: index + 1 }));
      return { job, calls: calls.filter((call) => search.text(job.id, call.name, call.arguments)) };
    })
    .filter(({ job, calls }) => calls.length || search.text(job.id, job.trajectory.final_text, job.transcript));
  return [found.length, pagedStack(found, trajectoryCard, 10)];
}

function trajectoryCard({ job, calls }, index) {
  const { outcome, total, final_text: answer } = job.trajectory;
  const facts = `${count(total, "call")} · ${ENDINGS[outcome]}`;
  const cells = [badge(job.outcome), h("span.name", {}, job.id), h("span.number", {}, facts)];
  const body = () => [
    job.cases.length > 0 && titled("Assertions", pagedCard(job.cases.toSorted(worstFirst), assertionRow, 10)),
    calls.length > 0 && titled("Calls", pagedCard(calls, callRow, 25)),
    answer && titled("Final answer", block(answer)),
    job.transcript && fold("Transcript, with each call's result", () => block(job.transcript), false),
  ];
  return h("div.card", {}, foldingRow("transcript", cells, body, index < 2));
}

const assertionRow = (test) => testRow(test, { withJob: false });

const ENDINGS = { success: "the agent finished", failure: "the agent failed", incomplete: "the transcript breaks off" };
const CALL_TONES = { ok: "passed", error: "error", unfinished: "inconclusive", unknown: "skipped" };

function callRow(call) {
  const cells = [
    h("span.number", {}, `${call.position}`),
    h("strong.name", {}, call.name),
    h("span.name.faint", {}, call.arguments),
    badge(CALL_TONES[call.status], call.status),
  ];
  return plainRow("call", cells);
}

const testView = { outcome: "all", slowestFirst: false };

function testSection(search) {
  const found = tests.filter(search.test);
  const numbers = { all: found.length };
  for (const test of found) numbers[test.outcome] = (numbers[test.outcome] ?? 0) + 1;
  if (!numbers[testView.outcome]) testView.outcome = "all";

  const list = h("div", {});
  const choices = [];
  function choice(text, isPressed, press) {
    const button = h("button", { click: () => (press(), show()) }, text);
    choices.push(() => (button.ariaPressed = isPressed()));
    return button;
  }
  function show() {
    const chosen = found.filter((test) => ["all", test.outcome].includes(testView.outcome));
    if (testView.slowestFirst) chosen.sort((a, b) => b.seconds - a.seconds);
    list.replaceChildren(pagedCard(chosen, (test) => testRow(test), 15));
    for (const update of choices) update();
  }
  const filters = Object.entries(numbers).map(([outcome, value]) =>
    choice(`${outcome} ${number(value)}`, () => testView.outcome === outcome, () => (testView.outcome = outcome)),
  );
  const reorder = () => (testView.slowestFirst = !testView.slowestFirst);
  const order = choice("slowest first", () => testView.slowestFirst, reorder);
  show();
  return [found.length, h("div", {}, h("div.line.choices", {}, filters, h("span.end", {}, order)), list)];
}

function artifactSection(search) {
  const found = [...jobs.values()]
    .flatMap((job) => job.artifacts.map((file) => ({ job, file })))
    .filter(({ job, file }) => search.text(job.id, file.path, file.sha256));
  const cells = ({ job, file }) => [
    fileLink(job, `artifacts/${file.path}`, file.path),
    h("a.faint", { href: jobAddress(job) }, job.id),
    ...fileFacts(file),
  ];
  return [found.length, table(["File", "Job", "Size", "SHA-256"], found, cells)];
}
