"use strict";
// The run page. A frame is one request: frame `now` is the request after `now` turns.
// All of the run's text reaches the page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const lastTurn = run.frames.length - 1;
const editTurns = [...run.frames.keys()].filter((turn) => run.frames[turn].edited);

// Figures and words

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const inFull = new Intl.NumberFormat("en").format;
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 3 }).format;
// A model with no listed price is billed in input tokens.
const money = run.dollarsPerToken ? dollars : compact;

function plural(count, noun) {
  return count === 1 ? `1 ${noun}` : `${count} ${noun}s`;
}

function comparison([uncut, sent], format) {
  const both = `${format(sent)} of ${format(uncut)}`;
  const change = uncut ? Math.round((sent / uncut - 1) * 100) : 0;
  if (change < 0) return `${both}, ${-change}% less`;
  if (change > 0) return `${both}, ${change}% more`;
  return both;
}

/** The bill up to each request, uncut and as sent. */
function runningBills() {
  let uncut = 0;
  let sent = 0;
  return run.frames.map((frame) => {
    uncut += frame.cost[0];
    sent += frame.cost[1];
    return [uncut, sent];
  });
}

const tokens = run.frames.map((frame) => frame.tokens);
const bills = runningBills();

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  for (const child of children) node.append(child);
  return node;
}

// What a request does to an output

const LEFT_OUT = { text: "", spans: [], shades: "", why: { 0: "Dropped: its whole turn is left out." } };
const FOLDED = { ...LEFT_OUT, why: { 0: "Dropped: its turn is folded into a note, whose id recalls this output." } };
const COMPACTED = { ...LEFT_OUT, why: { 0: "Dropped: the client compacted its history." } };

/** For each request, the turn before which the client last compacted, or 0. */
const compactedAt = [];
for (const [turn, frame] of run.frames.entries()) {
  const [, compactsWithMethod] = frame.compacted;
  compactedAt.push(compactsWithMethod ? turn : (compactedAt.at(-1) ?? 0));
}

/** How the request after `now` turns shows an output. Null if it shows all of it. */
function cutOf(output, now) {
  const frame = run.frames[now];
  if (output.turn < compactedAt[now]) return COMPACTED;
  if (output.turn < frame.dropped) return LEFT_OUT;
  if (frame.folds.some(([start, end]) => start <= output.turn && output.turn < end)) return FOLDED;
  return output.versions.findLast((version) => version.from <= now)?.cut ?? null;
}

/** What the request after `now` turns does to an output that the one before did not. Empty if nothing. */
function changeOf(output, now) {
  if (output.turn >= now) return "";
  const cut = cutOf(output, now);
  if (cut === COMPACTED) return cutOf(output, now - 1) === COMPACTED ? "" : "compacted away";
  if (output.turn === now - 1) return cut ? "cut on arrival" : "arrived whole";
  const before = cutOf(output, now - 1);
  if (cut === before) return "";
  if (cut === LEFT_OUT) return "left out";
  if (cut === FOLDED) return "folded";
  if (!cut) return "whole again";
  return before ? "cut anew" : "cut now";
}

/** The outputs that were sent before, and that the request after `now` turns changes. */
function editedAt(now) {
  return run.outputs.filter((output) => output.turn < now - 1 && changeOf(output, now));
}

/** What the request after `now` turns changes among these outputs and in old thinking. */
function describeChanges(outputs, now) {
  const counts = new Map();
  for (const output of outputs) {
    const change = changeOf(output, now);
    if (change) counts.set(change, (counts.get(change) ?? 0) + 1);
  }
  const parts = [...counts].map(([change, count]) => `${plural(count, "output")} ${change}`);
  const unthought = run.frames[now].unthought - (run.frames[now - 1]?.unthought ?? 0);
  if (unthought > 0) parts.push(`the thinking of ${plural(unthought, "turn")} left out`);
  return parts.join("; ") || "no tool output changed";
}

/** What else happens at the request after `now` turns, in sentences. */
function describeEvents(now) {
  const frame = run.frames[now];
  const [compactedAsRecorded, compactsWithMethod] = frame.compacted;
  const events = [];
  if (compactsWithMethod) events.push("The client compacts here.");
  else if (compactedAsRecorded) events.push("The recorded client compacted here. With the cuts, it need not yet.");
  if (frame.lookup) events.push("The agent needs text that was cut, so a look-up is billed.");
  return events;
}

/** Why the request after `now` turns shows all of an output, as far as the replay recorded it. */
function whyWhole(output, now) {
  if (output.whole) return `Sent whole: ${output.whole}.`;
  const latestEdit = editTurns.findLast((turn) => output.turn < turn && turn <= now);
  let why = "no edit has been made since it arrived";
  if (latestEdit !== undefined) {
    const reachedIt = editedAt(latestEdit).some((edited) => edited.turn >= output.turn);
    why = `the edit after turn ${latestEdit} ${reachedIt ? "passed it over" : "changed only older turns"}`;
  }
  const obstacles = run.frames[now].whole;
  if (!obstacles) return `Sent whole: ${why}.`;
  return `Sent whole: ${why}. This request has no more cuts because ${obstacles}.`;
}

// What the user has chosen

/** The output that the user picked. It stays while the slider moves. */
let picked = null;
/** The output to show if none is picked, or if the picked one has not arrived yet. */
let suggested = null;

const currentTurn = () => Number(byId("turn").value);

function shownOutput() {
  const now = currentTurn();
  const chosen = [picked, suggested].find((output) => output && output.turn < now);
  return chosen ?? run.outputs.findLast((output) => output.turn < now);
}

/** The output whose last cut shows best what a cut looks like: a large one, with a fair part kept. */
function bestExample() {
  const keptChars = (output) => Math.min(cutOf(output, lastTurn)?.text.length ?? 0, output.text.length / 2);
  return run.outputs.toSorted((a, b) => keptChars(b) - keptChars(a) || b.tokens - a.tokens)[0];
}

function goToTurn(turn) {
  byId("turn").value = turn;
  const now = currentTurn();
  // The oldest change comes first, so an edit is shown before the newest output.
  suggested = run.outputs.find((output) => changeOf(output, now));
  draw();
  revealOutput();
}

function goToEdit(turn) {
  if (!editedAt(turn).includes(picked)) picked = null;
  goToTurn(turn);
}

const previousEdit = () => editTurns.findLast((turn) => turn < currentTurn());
const nextEdit = () => editTurns.find((turn) => turn > currentTurn());

function stepToEdit(turn) {
  if (turn !== undefined) goToEdit(turn);
}

function pick(output) {
  picked = output;
  draw();
}

// The charts

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

/** At most five round values from 0 up to `most`. */
function ticks(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 4));
  const step = unit * [1, 2, 5, 10].find((factor) => most / (unit * factor) < 4.5);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

/** Draw a pair of figures for each request, uncut and as sent. */
function drawChart(svg, pairs, format) {
  const left = 48;
  const right = svg.clientWidth - 10;
  const top = 10;
  const bottom = svg.clientHeight - 20;
  const most = Math.max(...pairs.flat()) || 1;
  const x = (turn) => left + ((right - left) * turn) / Math.max(lastTurn, 1);
  const y = (value) => bottom - ((bottom - top) * value) / most;
  const points = (side) => pairs.map((pair, turn) => [x(turn), y(pair[side])]).join(" ");

  svg.replaceChildren();
  for (const value of ticks(most)) {
    svg.append(shape("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }));
    svg.append(shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"));
  }
  const turnsPerLabel = Math.max(1, Math.ceil(lastTurn / 40) * 5);
  for (let turn = 0; turn <= lastTurn; turn += turnsPerLabel) {
    svg.append(shape("text", { x: x(turn), y: bottom + 15, "text-anchor": "middle" }, turn));
  }
  svg.append(shape("polyline", { class: "raw", points: points(0) }));
  svg.append(shape("polyline", { class: "sent", points: points(1) }));
  svg.append(shape("line", { class: "cursor", x1: x(currentTurn()), x2: x(currentTurn()), y1: top, y2: bottom }));
  for (const turn of editTurns) {
    const dot = shape("circle", { class: "edit", cx: x(turn), cy: y(pairs[turn][1]), r: 5 });
    dot.append(shape("title", {}, `Edit after turn ${turn}`));
    dot.onclick = (event) => {
      event.stopPropagation();
      goToEdit(turn);
    };
    svg.append(dot);
  }
  svg.onclick = (event) => {
    const clickedX = event.clientX - svg.getBoundingClientRect().left;
    goToTurn(Math.round(((clickedX - left) * lastTurn) / (right - left)));
  };
}

// The list of edits

/** Scroll a list just far enough to show one of its rows. The page itself stays where it is. */
function scrollToRow(list, row) {
  const lowest = row.offsetTop + row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), row.offsetTop);
}

function editButton(turn) {
  const edit = run.frames[turn].edit;
  const sizes = `${compact(tokens[turn - 1]?.[1] ?? 0)} → ${compact(tokens[turn][1])} tokens`;
  const changes = describeChanges(editedAt(turn), turn);
  const button = element(
    "button",
    "",
    element("b", "", `After turn ${turn}`),
    element("span", "muted", sizes),
    element("span", "muted", `cost ${money(edit.cost)}`),
    element("span", "what", `${changes}. Reason: ${edit.reason}.`),
  );
  button.onclick = () => goToEdit(turn);
  return button;
}

const editButtons = new Map(editTurns.map((turn) => [turn, editButton(turn)]));

function drawEdits() {
  const nearest = editButtons.get(currentTurn()) ?? editButtons.get(previousEdit() ?? editTurns[0]);
  for (const [turn, button] of editButtons) {
    button.ariaCurrent = String(turn === currentTurn());
    // The list is one stop for the Tab key.
    button.tabIndex = button === nearest ? 0 : -1;
  }
  if (nearest) scrollToRow(byId("edits"), nearest);
  // A disabled button would lose the focus.
  byId("previous-edit").ariaDisabled = String(previousEdit() === undefined);
  byId("next-edit").ariaDisabled = String(nextEdit() === undefined);
}

/** The item that an arrow key, Home or End leads to. Undefined for another key, or past the list's end. */
function itemForKey(key, items, current) {
  const at = items.indexOf(current);
  const places = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: items.length - 1 };
  return items[places[key]];
}

function onKeyInEdits(event) {
  const focused = editTurns.find((turn) => editButtons.get(turn) === event.target);
  const turn = itemForKey(event.key, editTurns, focused);
  if (turn === undefined) return;
  event.preventDefault();
  goToEdit(turn);
  editButtons.get(turn).focus({ preventScroll: true });
}

function onKeyAnywhere(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "n") stepToEdit(nextEdit());
  if (event.key === "p") stepToEdit(previousEdit());
}

// The list of outputs

function withShortPaths(text) {
  return text.replace(/(?:\/[\w.@-]+){2,}((?:\/[\w.@-]+){2})/g, "…$1");
}

function outputRow(output) {
  const call = element("span", "call", element("b", "", output.tool), " ", withShortPaths(output.label));
  const size = element("span", "size");
  const map = element("span", "map");
  const change = element("span", "change");
  const button = element("button", "", element("span", "turn", output.turn + 1), call, size, map, change);
  button.onclick = () => pick(output);
  // Spans count code points, as Python does.
  return { button, size, map, change, codePoints: Array.from(output.text).length };
}

const outputRows = new Map(run.outputs.map((output) => [output, outputRow(output)]));

/** A background that shows which parts of an output a cut keeps. */
function minimap(cut, codePoints) {
  const at = (offset) => `${(100 * offset) / codePoints}%`;
  const stops = cut.spans.map(([start, end]) => `var(--line) 0 ${at(start)}, var(--accent) 0 ${at(end)}, `);
  return `linear-gradient(90deg, ${stops.join("")}var(--line) 0 100%)`;
}

function drawOutputList() {
  const now = currentTurn();
  const shown = shownOutput();
  for (const [output, row] of outputRows) {
    row.button.hidden = output.turn >= now;
    row.button.ariaCurrent = String(output === shown);
    // The list is one stop for the Tab key.
    row.button.tabIndex = output === shown ? 0 : -1;
    row.change.textContent = changeOf(output, now);
    row.change.hidden = !row.change.textContent;
    const cut = cutOf(output, now);
    if (cut) {
      const share = Math.round((100 * cut.text.length) / Math.max(output.text.length, 1));
      row.size.textContent = `${share}% of ${compact(output.tokens)}`;
      row.map.style.background = minimap(cut, row.codePoints);
    } else {
      row.size.textContent = compact(output.tokens);
      row.map.style.background = "var(--muted)";
    }
  }
}

function revealOutput() {
  const row = outputRows.get(shownOutput());
  if (row) scrollToRow(byId("outputs"), row.button);
}

function onKeyInOutputs(event) {
  const arrived = run.outputs.filter((output) => output.turn < currentTurn());
  const output = itemForKey(event.key, arrived, shownOutput());
  if (!output) return;
  event.preventDefault();
  pick(output);
  revealOutput();
  outputRows.get(output).button.focus({ preventScroll: true });
}

// One output's lines

const EVERYTHING = [[0, Infinity]];

/** Each line of a text as its kept and dropped parts. `spans` are the kept ranges, in code points. */
function* partsByLine(text, spans) {
  let lineStart = 0;
  let nextSpan = 0;
  for (const line of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
    const characters = Array.from(line);
    const lineEnd = lineStart + characters.length;
    const parts = [];
    let at = lineStart;
    while (at < lineEnd) {
      while (nextSpan < spans.length && spans[nextSpan][1] <= at) nextSpan += 1;
      const [keptFrom, keptTo] = spans[nextSpan] ?? [lineEnd, lineEnd];
      const isKept = keptFrom <= at;
      const stop = Math.min(isKept ? keptTo : keptFrom, lineEnd);
      parts.push({ isKept, text: characters.slice(at - lineStart, stop - lineStart).join("") });
      at = stop;
    }
    yield parts;
    lineStart = lineEnd;
  }
}

function lineElement(parts) {
  const nodes = parts.map((part) => (part.isKept ? part.text : element("del", "", part.text)));
  return element("div", "line", ...nodes);
}

function stateOf(parts) {
  if (parts.length > 1) return "partial";
  return parts[0].isKept ? "kept" : "dropped";
}

/** An output's original lines, numbered, with what a cut drops struck out, and each stretch under its reason. */
function* originalLines(output, cut) {
  let index = 0;
  for (const parts of partsByLine(output.text, cut?.spans ?? EVERYTHING)) {
    const line = lineElement(parts);
    line.dataset.number = index + 1;
    if (cut) {
      if (cut.why[index]) yield element("div", "why", cut.why[index]);
      line.classList.add(stateOf(parts));
      line.style.setProperty("--shade", cut.shades[index] ?? 0);
    }
    yield line;
    index += 1;
  }
}

function* linesAsSent(output, cut) {
  for (const parts of partsByLine((cut ?? output).text, EVERYTHING)) yield lineElement(parts);
}

/** What the box of lines holds now. */
let drawn = {};
/** For each output that the user has seen, the index of the line at the top, in the original and as sent. */
const topLines = new Map();

function rememberTopLine() {
  if (!drawn.output) return;
  const box = byId("lines");
  const lines = [...box.querySelectorAll(".line")];
  const top = lines.findIndex((line) => line.offsetTop + line.offsetHeight > box.scrollTop + 1);
  topLines.set(drawn.output, { ...topLines.get(drawn.output), [drawn.view]: top });
}

function restoreTopLine() {
  const box = byId("lines");
  const top = topLines.get(drawn.output)?.[drawn.view] ?? 0;
  // The first line has its reason above it.
  box.scrollTop = top > 0 ? (box.querySelectorAll(".line")[top]?.offsetTop ?? 0) : 0;
}

function drawLines(output, cut, view) {
  if (output === drawn.output && cut === drawn.cut && view === drawn.view) return;
  rememberTopLine();
  const lines = document.createDocumentFragment();
  const makeLines = view === "sent" ? linesAsSent : originalLines;
  if (output) {
    for (const line of makeLines(output, cut)) lines.append(line);
  }
  byId("lines").replaceChildren(lines);
  drawn = { output, cut, view };
  restoreTopLine();
}

function setText(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

function drawOutput() {
  const output = shownOutput();
  const cut = output ? cutOf(output, currentTurn()) : null;
  const view = byId("as-sent").checked ? "sent" : "original";
  const label = output ? `${output.tool} ${output.label}` : "No tool output yet";
  setText("label", label);
  byId("label").title = label;
  setText("said", output ? run.said[output.turn] : "");
  setText("whole", output && !cut ? whyWhole(output, currentTurn()) : "");
  byId("scale").hidden = !(view === "original" && cut?.shades);
  drawLines(output, cut, view);
}

// The whole page

function draw() {
  const now = currentTurn();
  setText("position", `After turn ${now} of ${lastTurn}`);
  setText("tokens", comparison(tokens[now], inFull));
  setText("bill", comparison(bills[now], money));
  setText("changes", [`In this request: ${describeChanges(run.outputs, now)}.`, ...describeEvents(now)].join(" "));
  drawChart(byId("tokens-chart"), tokens, compact);
  drawChart(byId("bill-chart"), bills, money);
  drawEdits();
  drawOutputList();
  drawOutput();
}

function start() {
  setText("edit-count", editTurns.length ? plural(editTurns.length, "edit") : "No old output was edited");
  byId("edit-steps").hidden = !editTurns.length;
  for (const button of editButtons.values()) byId("edits").append(button);
  for (const row of outputRows.values()) byId("outputs").append(row.button);
  byId("turn").max = lastTurn;
  byId("turn").value = lastTurn;

  byId("turn").oninput = () => goToTurn(currentTurn());
  byId("previous-edit").onclick = () => stepToEdit(previousEdit());
  byId("next-edit").onclick = () => stepToEdit(nextEdit());
  byId("edits").onkeydown = onKeyInEdits;
  byId("outputs").onkeydown = onKeyInOutputs;
  byId("as-sent").onchange = draw;
  document.onkeydown = onKeyAnywhere;
  window.onresize = draw;

  suggested = bestExample();
  draw();
  revealOutput();
}

start();
