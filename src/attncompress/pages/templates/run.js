"use strict";
// All of the run's text reaches the page as text nodes, never as markup.
const $ = (id) => document.getElementById(id);
const run = JSON.parse($("data").textContent);
const last = run.frames.length - 1;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const whole = new Intl.NumberFormat("en").format;
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 3 }).format;
const money = run.dollarsPerToken ? dollars : compact;
const tokens = run.frames.map((frame) => frame.tokens);
const bills = [];
for (const { cost } of run.frames) bills.push(cost.map((amount, side) => amount * (run.dollarsPerToken ?? 1) + (bills.at(-1)?.[side] ?? 0)));

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  for (const child of children) node.append(child);
  return node;
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function ticks(most) {
  const unit = 10 ** Math.floor(Math.log10(most / 4));
  const step = unit * [1, 2, 5, 10].find((factor) => most / (unit * factor) < 4.5);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

function drawChart(svg, series, format, now) {
  const [left, right, top, bottom] = [48, svg.clientWidth - 10, 10, svg.clientHeight - 20];
  const most = Math.max(...series.flat()) || 1;
  const x = (turn) => left + ((right - left) * turn) / Math.max(last, 1);
  const y = (value) => bottom - ((bottom - top) * value) / most;
  const line = (side) => series.map((pair, turn) => [x(turn), y(pair[side])]).join(" ");
  const step = Math.max(1, Math.ceil(last / 40) * 5);
  const turns = [...series.keys()];
  svg.replaceChildren(
    ...ticks(most).flatMap((value) => [
      shape("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
    ]),
    ...turns.filter((turn) => turn % step === 0).map((turn) => shape("text", { x: x(turn), y: bottom + 15, "text-anchor": "middle" }, turn)),
    shape("polyline", { class: "raw", points: line(0) }),
    shape("polyline", { class: "sent", points: line(1) }),
    ...turns.filter((turn) => run.frames[turn].edited).map((turn) => shape("circle", { class: "edit", cx: x(turn), cy: y(series[turn][1]), r: 3 })),
    shape("line", { class: "cursor", x1: x(now), x2: x(now), y1: top, y2: bottom }),
  );
  svg.onclick = (event) => {
    $("turn").value = Math.round(((event.clientX - svg.getBoundingClientRect().left - left) * last) / (right - left));
    chooseTurn();
  };
}

function comparison([raw, sent], format) {
  const change = raw ? Math.round((sent / raw - 1) * 100) : 0;
  return `${format(sent)} of ${format(raw)}` + (change ? `, ${Math.abs(change)}% ${change < 0 ? "less" : "more"}` : "");
}

const GONE = { text: "", spans: [], shades: "", why: { 0: "Dropped: its whole turn is left out." } };

// How the request after `now` turns shows this output. Null: whole.
function cutOf(output, now) {
  if (output.turn < run.frames[now].dropped) return GONE;
  return output.versions.findLast((version) => version.from <= now)?.cut ?? null;
}

// What the request after `now` turns does to this output that the one before did not.
function changeOf(output, now) {
  if (output.turn >= now) return "";
  const cut = cutOf(output, now);
  if (output.turn === now - 1) return cut ? "cut on arrival" : "arrived whole";
  const before = cutOf(output, now - 1);
  return cut === before ? "" : !cut ? "whole again" : before ? "cut anew" : "cut now";
}

function describeChanges(now) {
  const counts = new Map();
  for (const change of run.outputs.map((output) => changeOf(output, now))) if (change) counts.set(change, (counts.get(change) ?? 0) + 1);
  const some = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
  const parts = [...counts].map(([change, count]) => `${some(count, "output")} ${change}`);
  const unthought = run.frames[now].unthought - (run.frames[now - 1]?.unthought ?? 0);
  if (unthought) parts.push(`the thinking of ${some(unthought, "turn")} left out`);
  return `In this request: ${parts.join("; ") || "no tool output changed"}.`;
}

function minimap(output, cut) {
  if (!cut) return "var(--muted)";
  output.length ??= Array.from(output.text).length;
  const at = (offset) => `${(100 * offset) / output.length}%`;
  const stops = cut.spans.map(([start, end]) => `var(--line) 0 ${at(start)}, var(--accent) 0 ${at(end)}, `);
  return `linear-gradient(90deg, ${stops.join("")}var(--line) 0 100%)`;
}

const withShortPaths = (text) => text.replace(/(?:\/[\w.@-]+){2,}((?:\/[\w.@-]+){2})/g, "…$1");

function entry(output) {
  const [size, map, change] = ["size", "map", "change"].map((name) => element("span", name));
  const call = element("span", "call", element("b", "", output.tool), " ", withShortPaths(output.label));
  const button = element("button", "", element("span", "turn", output.turn + 1), call, size, map, change);
  button.onclick = () => {
    chosen = output;
    draw();
  };
  return { output, button, size, map, change };
}

function drawList(now) {
  const current = shown(now);
  for (const { output, button, size, map, change } of entries) {
    const cut = cutOf(output, now);
    const share = cut && Math.round((100 * cut.text.length) / Math.max(output.text.length, 1));
    button.hidden = output.turn >= now;
    button.ariaCurrent = String(output === current);
    // The list is one stop for the Tab key.
    button.tabIndex = output === current ? 0 : -1;
    change.textContent = changeOf(output, now);
    change.hidden = !change.textContent;
    size.textContent = cut ? `${share}% of ${compact(output.tokens)}` : compact(output.tokens);
    map.style.background = minimap(output, cut);
  }
}

// Spans count code points, as Python does.
function* markedLines(text, spans) {
  let [start, next] = [0, 0];
  for (const line of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
    const characters = Array.from(line);
    const end = start + characters.length;
    const parts = [];
    for (let at = start; at < end; ) {
      while (next < spans.length && spans[next][1] <= at) next += 1;
      const [from, to] = spans[next] ?? [end, end];
      const stop = Math.min(from <= at ? to : from, end);
      parts.push({ kept: from <= at, text: characters.slice(at - start, stop - start).join("") });
      at = stop;
    }
    yield parts;
    start = end;
  }
}

function drawOutput(output, now) {
  const cut = output && cutOf(output, now);
  const asSent = $("as-sent").checked;
  const marked = cut && !asSent;
  const text = (asSent && cut ? cut.text : output?.text) ?? "";
  const lines = document.createDocumentFragment();
  const why = asSent || !output ? {} : (cut?.why ?? { 0: `Sent whole: ${output.whole || run.frames[now].whole || "it is recent or in use"}.` });
  let number = 0;
  for (const parts of markedLines(text, marked ? cut.spans : [[0, Infinity]])) {
    const state = parts.length > 1 ? "partial" : parts[0].kept ? "kept" : "dropped";
    const nodes = parts.map((part) => (part.kept ? part.text : element("del", "", part.text)));
    if (why[number]) lines.append(element("div", "why", why[number]));
    const line = lines.appendChild(element("div", marked ? `line ${state}` : "line", ...nodes));
    if (marked) line.style.setProperty("--shade", cut.shades[number] ?? 0);
    number += 1;
    if (!asSent) line.dataset.number = number;
  }
  $("lines").replaceChildren(lines);
  $("label").textContent = $("label").title = output ? `${output.tool} ${output.label}` : "No tool output yet";
  $("said").textContent = output ? run.said[output.turn] : "";
  $("said").hidden = !$("said").textContent;
  $("scale").hidden = !(marked && cut.shades);
}

function shown(now) {
  return chosen?.turn < now ? chosen : run.outputs.findLast((output) => output.turn < now);
}

function draw() {
  const now = Number($("turn").value);
  $("position").textContent = `After turn ${now} of ${last}`;
  $("tokens").textContent = comparison(tokens[now], whole);
  $("bill").textContent = comparison(bills[now], money);
  drawChart($("tokens-chart"), tokens, compact, now);
  drawChart($("bill-chart"), bills, money, now);
  $("changes").textContent = describeChanges(now);
  drawList(now);
  drawOutput(shown(now), now);
}

function reveal() {
  const current = $("outputs").querySelector('[aria-current="true"]');
  if (current) $("outputs").scrollTop = current.offsetTop - $("outputs").clientHeight / 2;
  return current;
}

// An edit of old output tells more than the newest output does.
function chooseTurn() {
  const now = Number($("turn").value);
  chosen = run.outputs.find((output) => changeOf(output, now));
  draw();
  reveal();
}

function moveInList(event) {
  const visible = run.outputs.filter((output) => output.turn < Number($("turn").value));
  const at = visible.indexOf(shown(Number($("turn").value)));
  const next = visible[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: visible.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  chosen = next;
  draw();
  reveal().focus({ preventScroll: true });
}

const entries = run.outputs.map(entry);
const telling = (output) => Math.min(cutOf(output, last)?.text.length ?? 0, output.text.length / 2);
let chosen = run.outputs.toSorted((a, b) => telling(b) - telling(a) || b.tokens - a.tokens)[0];

$("outputs").append(...entries.map(({ button }) => button));
$("outputs").onkeydown = moveInList;
Object.assign($("turn"), { max: last, value: last, oninput: chooseTurn });
$("as-sent").onchange = window.onresize = draw;
draw();
reveal();
