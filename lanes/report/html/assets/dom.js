// Defines the helpers that format values and build elements.
// Text reaches the page only as text nodes, so no test name or message can become markup.

// Return a new element. `selector` is a tag with optional classes, such as "div.card".
// An attribute whose value is a function becomes an event listener. Arrays of children are flattened by one level.
// Falsy children are dropped, so that `condition && child` adds the child only if the condition holds.
function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean).map(withVisibleControls));
  return node;
}

// Spell out the characters in a text that change its direction, with which an agent could disguise a command.
function withVisibleControls(child) {
  if (typeof child !== "string") return child;
  return child.replace(/[\u202a-\u202e\u2066-\u2069]/g, (control) => `\\u${control.charCodeAt(0).toString(16)}`);
}

const formatNumber = (value) => value.toLocaleString("en");
const formatCount = (value, noun) => `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;

function formatDuration(seconds) {
  if (seconds == null) return "";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 59.95) return `${Number(seconds.toFixed(1))}s`;
  const wholeSeconds = Math.round(seconds);
  const minutes = Math.floor(wholeSeconds / 60);
  if (minutes < 60) return `${minutes}m ${wholeSeconds % 60}s`;
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

function formatSize(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(bytes || 1) / 3));
  const amount = Number((bytes / 1000 ** power).toFixed(1));
  return `${amount} ${units[power]}`;
}

const compactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const formatTokens = (tokens) => (tokens ? compactNumber.format(Math.round(tokens)) : "");

// Return an amount of US dollars, in cents or with two significant digits. An unknown cost gives an empty text.
function formatCost(dollars) {
  if (dollars == null) return "";
  return `$${dollars >= 0.1 || dollars === 0 ? dollars.toFixed(2) : Number(dollars.toPrecision(2))}`;
}

const badge = (outcome, text = outcome) => element("span.badge", { "data-outcome": outcome }, text);
const withHeading = (title, ...content) => element("div", {}, element("h4", {}, title), content);
const textBlock = (...text) => element("pre", { tabindex: 0 }, ...text);

// Return a list of names and values in a row. Empty values are left out.
function factList(facts) {
  const list = element("dl.flex-row.facts", {});
  for (const [name, value] of Object.entries(facts)) {
    if (value) list.append(element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  }
  return list;
}

// Return where a file of the job's folder is, relative to the page.
// On TeamCity the file is in a zip, and is served as `name.zip!/file`. That is the job's own zip, unless `zipsByPath`
// names another for the file or for the job's folder.
function fileLocation(job, path) {
  const fullPath = `${job.dir}/${path}`;
  if (!zipsByPath) return fullPath;
  const numberedZip = zipsByPath[fullPath] ?? zipsByPath[job.dir];
  return numberedZip ? `${numberedZip}!/${fullPath}` : `${job.dir}.zip!/${path}`;
}

// Return a link to a file in the job's folder.
function fileLink(job, path, text = path) {
  const segments = fileLocation(job, path).split("/").map(encodeURIComponent);
  return element("a.name", { href: `./${segments.join("/")}` }, text);
}

// Return a row that expands to show a body. `kind` is the CSS class that sets the widths of its cells.
// `buildBody` is not called until the row is first opened, which keeps long lists fast.
function expandableRow(kind, cells, buildBody, open = false) {
  const row = element(`details.row.${kind}`, { toggle: fillBody }, element("summary.cells", {}, cells));
  function fillBody() {
    const hasBody = row.children.length > 1;
    if (row.open && !hasBody) row.append(element("div.stack", {}, buildBody().flat()));
    for (const log of row.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
  }
  row.open = open;
  fillBody();
  return row;
}

const plainRow = (kind, cells) => element(`div.row.${kind}`, {}, element("div.cells", {}, cells));

// Return a card that shows only its title until it is opened.
function collapsibleCard(title, buildContent, open = false) {
  return element("div.card", {}, expandableRow("collapsible", [title], () => [buildContent()], open));
}

// Append the first page of `items` to `list`, and return the "Show more" button for the caller to place after it.
// Each further page is twice as long as the one before.
function paginate(list, items, renderItem, pageSize) {
  let shownCount = 0;
  const moreButton = element("button.show-more", { click: showMore });
  function addPage() {
    const pageItems = items.slice(shownCount, shownCount + pageSize);
    const nodes = pageItems.map((item, index) => renderItem(item, shownCount + index));
    list.append(...nodes);
    shownCount += nodes.length;
    pageSize *= 2;
    moreButton.hidden = shownCount === items.length;
    moreButton.textContent = `Show more (${formatNumber(items.length - shownCount)} left)`;
    return nodes;
  }
  function showMore() {
    const [firstNewNode] = addPage();
    firstNewNode.querySelector("summary, a")?.focus();
  }
  addPage();
  return moreButton;
}

// Return one card with a paginated list of rows, below an optional header.
function paginatedCard(items, renderRow, pageSize, header) {
  const list = element("div", {}, header);
  return element("div.card", {}, list, paginate(list, items, renderRow, pageSize));
}

// Return a paginated column of separate cards.
function paginatedStack(items, renderCard, pageSize) {
  const list = element("div.stack", {});
  return element("div", {}, list, paginate(list, items, renderCard, pageSize));
}

// Return a card with a paginated table. `cellsOf` returns the content of each cell for one item.
function paginatedTable(headings, items, cellsOf) {
  const renderRow = (item) => element("tr", {}, cellsOf(item).map((cell) => element("td", {}, cell)));
  const body = element("tbody", {});
  const moreButton = paginate(body, items, renderRow, 25);
  return element("div.card.scroll-x", {}, element("table", {}, tableHead(headings), body), moreButton);
}

function tableHead(headings) {
  const cells = headings.map((text) => element("th", { scope: "col" }, text));
  return element("thead", {}, element("tr", {}, cells));
}
