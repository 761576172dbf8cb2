// Shows one trial's conversation: its messages and calls in order, with each broken rule marked where it broke.

// Of a longer run of unmarked steps, only this many at each end are drawn until the reader asks for the rest.
const STEPS_AROUND_FOLD = 6;
const ROLE_LABELS = { user: "User", agent: "Agent", "sub-agent": "Sub-agent", error: "Error", warning: "Warning" };
// The badge for a tool call's status takes the colour of this outcome.
const OUTCOME_FOR_CALL_STATUS = { ok: "skipped", error: "error", unfinished: "inconclusive", unknown: "skipped" };
const RULE_VERDICTS = { passed: "passed", failed: "broken", error: "not checked", inconclusive: "undecided" };

const isJudge = (rule) => rule.rule === "judge";

// Return the conversation's turns, each as `{ number, steps, rules }`. A step is a message, a call or a gap, and has a
// `kind` and `rules`. A conversation that has no turn markers is one turn without a number.
function splitIntoTurns({ messages, calls, total }) {
  const turns = [{ steps: [], rules: [] }];
  const pendingCalls = calls.toReversed();
  let callsSeen = 0;
  let messagesSeen = 0;
  const add = (kind, fields) => turns.at(-1).steps.push({ kind, rules: [], ...fields });
  function addGap(callCount, messageCount) {
    if (callCount > 0 || messageCount > 0) add("gap", { callCount, messageCount });
  }
  function addCallsUpTo(lastNumber, missingMessages) {
    while (pendingCalls.at(-1)?.number <= lastNumber) {
      const call = pendingCalls.pop();
      addGap(call.number - 1 - callsSeen, 0);
      add("call", call);
      callsSeen = call.number;
    }
    addGap(lastNumber - callsSeen, missingMessages);
    callsSeen = Math.max(callsSeen, lastNumber);
  }
  for (const message of messages) {
    addCallsUpTo(message.after_call, message.number - 1 - messagesSeen);
    messagesSeen = message.number;
    if (message.role === "turn") turns.push({ number: Number(message.text), steps: [], rules: [] });
    else add("message", message);
  }
  addCallsUpTo(total, 0);
  return turns.filter((turn) => turn.number || turn.steps.length > 0);
}

// Add each rule to the `rules` of the calls, the answer or the turn that it is about. Return the rules that are left,
// which belong at the end of the conversation.
function placeRules(rules, turns) {
  const allSteps = turns.flatMap((turn) => turn.steps);
  const unplaced = [];
  for (const rule of rules) {
    const turn = turns.find(({ number }) => number && number === rule.turn);
    let places = allSteps.filter((step) => step.kind === "call" && rule.calls?.includes(step.number));
    if (places.length === 0 && rule.outcome === "failed" && rule.rule.startsWith("final_text")) {
      places = (turn?.steps ?? allSteps).filter((step) => step.role === "agent").slice(-1);
    }
    if (places.length === 0 && turn) places = [turn];
    if (places.length === 0) unplaced.push(rule);
    for (const place of places) place.rules.push(rule);
  }
  return unplaced;
}

// Return the rules with one in place of all that could not be checked for the same reason, such as an outage.
// Its `others` counts the rest of them.
function mergeUnchecked(rules) {
  const merged = new Map();
  for (const rule of rules) {
    const isUnchecked = ["error", "inconclusive"].includes(rule.outcome) && !rule.calls && !isJudge(rule);
    const key = isUnchecked ? JSON.stringify([rule.outcome, rule.turn, rule.message]) : rule;
    if (merged.has(key)) merged.get(key).others += 1;
    else merged.set(key, { ...rule, others: 0 });
  }
  return [...merged.values()];
}

// Return the element for a trial's conversation, and a map from each marked rule to its first mark.
// The marked rules are those that did not pass, and the judge.
function conversationView(trial, search) {
  const turns = trial.conversation ? splitIntoTurns(trial.conversation) : [];
  const rules = mergeUnchecked(trial.rules.filter((rule) => rule.outcome !== "passed" || isJudge(rule)));
  const finalRules = placeRules(rules, turns).sort((a, b) => isJudge(a) - isJudge(b));
  const marks = new Map();
  function mark(rule) {
    const node = ruleMark(rule);
    if (!marks.has(rule)) marks.set(rule, node);
    return node;
  }
  const isFound = (step) => search.isActive && search.matchesText(...stepTexts(step));
  const isProminent = (step) => step.rules.length > 0 || step.role === "user" || isFound(step);
  function renderStep(step) {
    if (step.kind === "gap") return gapNotice(step, trial);
    const content = step.kind === "call" ? callRow(step, isProminent(step)) : messageBubble(step);
    if (step.rules.length === 0) return content;
    const { outcome } = step.rules.toSorted(worstFirst)[0];
    return element("div.marked", { "data-outcome": outcome }, content, step.rules.map(mark));
  }
  function renderTurn({ number, steps, rules: turnRules }) {
    const heading = number && element("h4.turn-heading", {}, `Turn ${number}`);
    return element("div.turn", {}, heading, foldSteps(steps, isProminent, renderStep), turnRules.map(mark));
  }
  const content = [...turns.map(renderTurn), finalRules.length > 0 && element("div.ending", {}, finalRules.map(mark))];
  return { view: content.some(Boolean) && element("div.conversation", {}, content), marks };
}

// Return the elements for the steps, with a button in place of the middle of each long run that is not prominent.
function foldSteps(steps, isProminent, renderStep) {
  const nodes = [];
  let plainSteps = [];
  function addPlainSteps() {
    const folded = plainSteps.slice(STEPS_AROUND_FOLD, -STEPS_AROUND_FOLD);
    if (folded.length < STEPS_AROUND_FOLD) {
      nodes.push(...plainSteps.map(renderStep));
    } else {
      nodes.push(...plainSteps.slice(0, STEPS_AROUND_FOLD).map(renderStep), unfoldButton(folded, renderStep));
      nodes.push(...plainSteps.slice(-STEPS_AROUND_FOLD).map(renderStep));
    }
    plainSteps = [];
  }
  for (const step of steps) {
    if (isProminent(step)) {
      addPlainSteps();
      nodes.push(renderStep(step));
    } else {
      plainSteps.push(step);
    }
  }
  addPlainSteps();
  return nodes;
}

function unfoldButton(steps, renderStep) {
  function unfold(event) {
    const nodes = steps.map(renderStep);
    event.target.replaceWith(...nodes);
    nodes[0].tabIndex = -1;
    nodes[0].focus();
  }
  return element("button.unfold", { click: unfold }, `Show ${formatCount(steps.length, "more step")}`);
}

function gapNotice({ callCount, messageCount }, trial) {
  const counts = [];
  if (callCount > 0) counts.push(formatCount(callCount, "call"));
  if (messageCount > 0) counts.push(formatCount(messageCount, "message"));
  return element("p.gap.faint", {}, `${counts.join(" and ")} left out.`, seeTranscript(trial));
}

const seeTranscript = (trial) => [" See ", trialFileLink(trial, "transcript.txt")];

function messageBubble({ role, text }) {
  const label = element("span.speaker", {}, ROLE_LABELS[role]);
  return element("div.said", { "data-role": role }, label, element("p.prose", {}, text));
}

// Return a call's arguments as pairs of a name and a text, or null if they are not a JSON object with any.
function parseArguments(json) {
  // JavaScript would round a long number, so its source text is kept where the browser can.
  function keepDigits(_key, value, context) {
    return typeof value === "number" && context ? JSON.rawJSON(context.source) : value;
  }
  let values;
  try {
    values = json.startsWith("{") && JSON.parse(json, keepDigits);
  } catch {
    return null; // The arguments were cut off.
  }
  if (!values) return null;
  return Object.entries(values).map(([name, value]) => [name, argumentText(value)]);
}

// Return a string as it is, except for its control characters, and any other value as JSON.
function argumentText(value) {
  if (typeof value !== "string") return JSON.stringify(value);
  return value.replace(/[\0-\x08\x0b-\x1f]/g, (control) => JSON.stringify(control).slice(1, -1));
}

// Return a row with a call's name, the start of its arguments and its status. It opens to the arguments and the result.
function callRow(call, open) {
  const pairs = parseArguments(call.arguments);
  const preview = pairs?.map(([name, text]) => [element("span.faint", {}, ` ${name}: `), text]).flat();
  const cells = [
    element("span.number", {}, `${call.number}`),
    element("span.name.clipped", {}, element("strong", {}, call.name), " ", preview ?? call.arguments),
    badge(OUTCOME_FOR_CALL_STATUS[call.status], call.status),
  ];
  const field = (name, text) => [element("dt", {}, name), element("dd", {}, textBlock(text))];
  const buildBody = () => {
    const fields = (pairs ?? [["arguments", call.arguments]]).flatMap(([name, text]) => field(name, text));
    return [
      fields.length > 0 && element("dl.call-fields", {}, fields),
      call.result && element("dl.call-fields.call-result", {}, field("→ result", call.result)),
    ];
  };
  return expandableRow("call", cells, buildBody, open);
}

// Return a rule's name with that of its assertion.
function ruleTitle(rule) {
  if (rule.others) return element("strong", {}, formatCount(rule.others + 1, "rule"));
  const suffix = rule.assertion !== rule.rule && element("span.faint", {}, ` (${rule.assertion})`);
  return element("span", {}, element("strong.name.rule-name", {}, rule.rule), suffix);
}

const ruleBadge = (rule) => badge(rule.outcome, isJudge(rule) ? rule.outcome : RULE_VERDICTS[rule.outcome]);

// Return the note that says why a rule did not pass, or gives the judge's reasons.
function ruleMark(rule) {
  const title = element("p", {}, ruleBadge(rule), " ", ruleTitle(rule));
  const attributes = { "data-outcome": rule.outcome, role: "note", tabindex: -1 };
  return element("div.rule-mark", attributes, title, rule.message && element("p.prose", {}, rule.message));
}
