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
    draw();
  };
}

function comparison([raw, sent], format) {
  const change = raw ? Math.round((sent / raw - 1) * 100) : 0;
  return `${format(sent)} of ${format(raw)}` + (change ? `, ${Math.abs(change)}% ${change < 0 ? "less" : "more"}` : "");
}

// How the request after `now` turns shows this output. Null: whole.
function cutOf(output, now) {
  if (output.turn < run.frames[now].dropped) return { text: "", spans: [], shades: "" };
  return output.versions.findLast((version) => version.from <= now)?.cut ?? null;
}

function minimap(output, cut) {
  if (!cut) return "var(--raw)";
  output.length ??= Array.from(output.text).length;
  const at = (offset) => `${(100 * offset) / output.length}%`;
  const stops = cut.spans.map(([start, end]) => `var(--rule) 0 ${at(start)}, var(--sent) 0 ${at(end)}, `);
  return `linear-gradient(90deg, ${stops.join("")}var(--rule) 0 100%)`;
}

const withShortPaths = (text) => text.replace(/(?:\/[\w.@-]+){2,}((?:\/[\w.@-]+){2})/g, "…$1");

function entry(output) {
  const [size, map] = [element("span", "size"), element("span", "map")];
  const call = element("span", "call", element("b", "", output.tool), " ", withShortPaths(output.label));
  const button = element("button", "", element("span", "number", output.turn + 1), call, size, map);
  button.onclick = () => {
    chosen = output;
    draw();
  };
  return { output, button, size, map };
}

function drawList(now) {
  for (const { output, button, size, map } of entries) {
    const cut = cutOf(output, now);
    const share = cut && Math.round((100 * cut.text.length) / Math.max(output.text.length, 1));
    button.hidden = output.turn >= now;
    button.ariaCurrent = String(output === shown(now));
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
  let number = 0;
  for (const parts of markedLines(text, marked ? cut.spans : [[0, Infinity]])) {
    const state = parts.length > 1 ? "partial" : parts[0].kept ? "kept" : "dropped";
    const nodes = parts.map((part) => (part.kept ? part.text : element("del", "", part.text)));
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
  drawList(now);
  drawOutput(shown(now), now);
}

const entries = run.outputs.map(entry);
const telling = (output) => Math.min(cutOf(output, last)?.text.length ?? 0, output.text.length / 2);
let chosen = run.outputs.toSorted((a, b) => telling(b) - telling(a) || b.tokens - a.tokens)[0];

document.title = `${run.name} · AttnCompress`;
$("name").textContent = run.name;
$("about").textContent = run.about;
$("outputs").append(...entries.map(({ button }) => button));
Object.assign($("turn"), { max: last, value: last, oninput: draw });
$("as-sent").onchange = window.onresize = draw;
draw();
const current = $("outputs").querySelector('[aria-current="true"]');
if (current) $("outputs").scrollTop = current.offsetTop - $("outputs").offsetTop - $("outputs").clientHeight / 2;
