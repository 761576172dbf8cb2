// Groups failed tests by cause, within one job and across jobs, and shows where a hung test was stuck.

// Return a list of tests for each cause. A test without a cause, such as a flaky one, is in a list of its own.
function groupByCause(tests) {
  const groups = new Map();
  for (const test of tests) {
    const key = test.cause ?? test;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(test);
  }
  return [...groups.values()];
}

// Return the groups of a job's failed and flaky tests. Those that its result lists come first, in that order, because
// they were chosen to differ from each other.
function jobCauses(job, tests) {
  function position([{ cause }]) {
    if (!cause) return Number.MAX_VALUE;
    const index = job.failures.findIndex((failure) => failure.cause?.id.startsWith(cause));
    return index < 0 ? job.failures.length : index;
  }
  return groupByCause(tests).sort((a, b) => position(a) - position(b));
}

const headlineOf = (test) => (test.message || test.details || test.outcome).trim().split("\n")[0];

// Return a row for the tests of one cause. It expands to the first test's failure, and a list of all the tests.
function causeRow(tests, { open = false, showJob = false } = {}) {
  const [first] = tests;
  if (tests.length === 1) return testRow(first, { open, showJob });
  const jobCount = new Set(tests.map((test) => test.job)).size;
  const extent = formatCount(tests.length, "test") + (showJob ? ` in ${formatCount(jobCount, "job")}` : "");
  const cells = [
    badge(first.outcome),
    element("span.name", {}, headlineOf(first)),
    element("span.faint.wide-only", {}, first.origin || first.location),
    element("strong.number", {}, extent),
  ];
  const buildList = () => paginatedCard(tests, (test) => testRow(test, { showJob }), 10);
  const buildBody = () => [
    withHeading(`The first test: ${first.title}`, textBlock(first.details || first.message)),
    collapsibleCard(`All ${formatCount(tests.length, "test")} with this cause`, buildList),
  ];
  return expandableRow("cause", cells, buildBody, open);
}

// Return a card with the causes that occur in several jobs, or false if there is none.
function sharedCausesCard(tests) {
  const shared = groupByCause(tests).filter((group) => group.some((test) => test.job !== group[0].job));
  const renderRow = (group) => causeRow(group, { showJob: true });
  return shared.length > 0 && withHeading("Causes that several jobs share", paginatedCard(shared, renderRow, 5));
}

function hungTestCard(job, { id, file, line, stack = [], dump }) {
  const location = line ? `${file}:${line}` : file;
  const title = [badge("inconclusive", "hung"), element("span.name", {}, id), element("span.faint", {}, location)];
  const content = [
    element("div.flex-row", {}, title),
    stack.length > 0 && textBlock(stack.join("\n")),
    hasFile(job, dump) && fileLink(job, dump, `The stacks of all threads: ${dump}`),
  ];
  return element("div.card.padded.stack", {}, content);
}

// Return links to the diagnostic files that were saved when the job hung, or false if there are none.
function dumpLinks(job) {
  const links = job.files.filter(isDump).map((path) => fileLink(job, path));
  return links.length > 0 && withHeading("Dumps", element("div.flex-row", {}, links));
}

// Return whether the job's folder, or that of one of its trials, has a file to which the page may link.
function hasFile(job, path) {
  const isInTrial = ({ dir, files }) => files.some((file) => `${dir}/${file}` === `${job.dir}/${path}`);
  return job.files.includes(path) || job.trial_results.some(isInTrial);
}

const isDump = (path) => path.startsWith("dumps/");
