// Building blocks. Text reaches the page through text nodes alone, so no name or message can become markup.

function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const badge = (outcome, text = outcome) => h("span.badge", { "data-outcome": outcome }, text);
const titled = (title, ...content) => h("div", {}, h("h4", {}, title), content);
const block = (...text) => h("pre", { tabindex: 0 }, ...text);

function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 59.95) return `${+seconds.toFixed(1)}s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// TeamCity has each job's folder as a zip, and serves the files inside it.
const JOB_FOLDER_ENDING = document.querySelector("meta[name=job-folder-ending]")?.content ?? "";

function fileLink(job, path, text = path) {
  const steps = `${job.dir}${JOB_FOLDER_ENDING}/${path}`.split("/").map(encodeURIComponent);
  return h("a.name", { href: `./${steps.join("/")}` }, text);
}

// A row that opens. Its body is built on first use, which keeps long lists cheap.
function foldingRow(kind, cells, body, open = false) {
  const row = h(`details.row.${kind}`, { toggle: fill }, h("summary.cells", {}, cells));
  function fill() {
    if (row.open && row.children.length === 1) row.append(h("div.stack", {}, body().flat()));
    for (const log of row.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
  }
  row.open = open;
  fill();
  return row;
}

const plainRow = (kind, cells) => h(`div.row.${kind}`, {}, h("div.cells", {}, cells));

// Fills `list` a page at a time. Returns the button that adds the next page, to be placed after the list.
function paged(list, items, render, pageSize) {
  let shown = 0;
  const more = h("button.more", { click: showMore });
  function addPage() {
    const page = items.slice(shown, shown + pageSize).map((item, index) => render(item, shown + index));
    list.append(...page);
    shown += page.length;
    pageSize *= 2;
    more.hidden = shown === items.length;
    more.textContent = `Show more (${number(items.length - shown)} left)`;
    return page;
  }
  function showMore() {
    const [first] = addPage();
    first.querySelector("summary, a")?.focus();
  }
  addPage();
  return more;
}

function pagedCard(items, render, pageSize, ...head) {
  const list = h("div", {}, head);
  return h("div.card", {}, list, paged(list, items, render, pageSize));
}

function pagedStack(items, render, pageSize) {
  const list = h("div.stack", {});
  return h("div", {}, list, paged(list, items, render, pageSize));
}
