// The header, the search box, and putting the sections on the page.

const SECTIONS = [
  ["failures", "Failures", failuresSection],
  ["compatibility", "Compatibility", gridSection],
  ["timeline", "Timeline", timelineSection],
  ["trajectories", "Trajectories", trajectorySection],
  ["tests", "Tests", testSection],
  ["artifacts", "Artifacts", artifactSection],
];

function headline() {
  const troubled = run.jobs.filter((job) => isTroubled(job) && !job.allow_failure).length;
  const outOfAll = (some) => (some === run.jobs.length ? "" : `${number(some)} of `) + count(run.jobs.length, "job");
  if (run.signal) return `The run was stopped by signal ${run.signal}`;
  if (troubled) return `${outOfAll(troubled)} did not pass`;
  if (run.problems.length) return `The run has ${count(run.problems.length, "problem")}`;
  if (run.exit_code) return "The run did not pass";
  const passed = run.jobs.filter((job) => !isTroubled(job) && job.outcome !== "skipped").length;
  return `${outOfAll(passed)} passed`;
}

function facts() {
  const { commit, os, shard, narrowed } = run.scope;
  const known = Object.entries({
    Run: run.id,
    Started: new Date(run.started * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    Took: duration(run.seconds),
    Commit: commit.slice(0, 10),
    System: os,
    Shard: shard?.join("/"),
    "Narrowed by": narrowed.join(" "),
    "Exit code": `${run.exit_code}`,
  }).filter(([, value]) => value);
  const pairs = known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl.line.facts", {}, pairs);
}

function total(noun, numbers) {
  const shares = OUTCOMES.filter((outcome) => numbers[outcome]);
  const sum = shares.reduce((sum, outcome) => sum + numbers[outcome], 0);
  const words = (outcome) =>
    outcome === "error" ? count(numbers.error, "error") : `${number(numbers[outcome])} ${outcome}`;
  const legend = shares.map((outcome) => h("span.share", { "data-outcome": outcome }, words(outcome)));
  const bars = shares.map((outcome) => h("span", { "data-outcome": outcome, style: `flex: ${numbers[outcome]}` }));
  return sum && h("div", {}, h("div.line", {}, h("strong", {}, count(sum, noun)), legend), h("div.meter", {}, bars));
}

function header() {
  const outcomes = {};
  for (const job of run.jobs) outcomes[job.outcome] = (outcomes[job.outcome] ?? 0) + 1;
  const { passed, flaky, failed, errors, skipped } = run.tests;
  const unlisted = run.tests.total - tests.length;
  const notes = [...run.notes, unlisted > 0 && `${count(unlisted, "test")} could not be listed here; see junit.xml.`];
  const statuses = { passed: passed - flaky, flaky, failed, error: errors, skipped };
  const theme = h("button.end", { click: switchTheme }, "Light / dark");
  const content = [
    h("div.line", {}, badge(run.outcome), h("h1", {}, headline()), theme),
    facts(),
    h("div.totals", {}, total("job", outcomes), total("test", statuses)),
    ...notes.map((note) => note && h("p.prose.faint", {}, note)),
  ];
  return h("header", { "data-outcome": run.outcome }, h("div.column.stack", {}, content));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const links = h("div.line", {});
const found = h("p", { id: "found", role: "status" });
const sections = h("div", {});
const searchBox = h("input.end", {
  type: "search",
  placeholder: "Search tests, jobs, messages, logs ( / )",
  "aria-label": "Search",
  spellcheck: false,
  input: render,
});

function render() {
  const search = searchFor(searchBox.value);
  const shown = SECTIONS.map(([id, title, section]) => [id, title, ...section(search)]).filter(([, , total]) => total);
  const heading = (title, total) => [title, " ", h("span.faint", {}, number(total))];
  links.replaceChildren(...shown.map(([id, title, total]) => h("a", { href: `#${id}` }, heading(title, total))));
  sections.replaceChildren(
    ...shown.map(([id, title, total, content]) => h("section", { id }, h("h2", {}, heading(title, total)), content)),
  );
  found.textContent = search.active && !shown.length ? `Nothing matches "${searchBox.value}".` : "";
}

// The address #job=main/unit shows that job, and going back shows the whole run again.
let addressedJob = null;

function followAddress() {
  const job = new URLSearchParams(location.hash.slice(1)).get("job");
  if (job === null && (location.hash || searchBox.value !== addressedJob)) return;
  searchBox.value = addressedJob = job ?? "";
  render();
  searchBox.focus();
}

addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  searchBox.focus();
  searchBox.select();
});

document.title = `${run.outcome} · ${headline()} · Lanes`;
const navigation = h("nav", {}, h("div.column.line", {}, links, searchBox));
document.body.append(header(), navigation, h("main.column", {}, found, sections));
render();
followAddress();
