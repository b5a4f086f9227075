"use strict";

const FORMAT = 1;
const VIRTUAL = -2;
const ARROWS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const sorted = (nodes) => [...nodes].sort((a, b) => a - b);
const key = (nodes) => sorted(nodes).join();
const quoted = (name) => (name.includes(",") ? `"${name}"` : name);

// Both of these return a function from a set to its relevance as a function of α.

function fromTable({ nodes, relevance }, depth) {
  return (set) => {
    const byPower = new Float64Array(depth + 1);
    for (let row = 0; row < relevance.length; row++) {
      let inside = 0;
      let outside = 0;
      for (let at = row * (depth + 1); at < (row + 1) * (depth + 1); at++) {
        if (set.has(nodes[at])) inside++;
        else if (nodes[at] !== VIRTUAL) outside++;
      }
      if (inside) byPower[outside] += relevance[row];
    }
    return (alpha) => byPower.reduceRight((sum, term) => sum * alpha + term, 0);
  };
}

// Lagrange's formula: the one polynomial of degree L through L + 1 points.
function fromCurves({ alphas, sets, relevance }) {
  const bySet = new Map(sets.map((nodes, at) => [key(nodes), relevance[at]]));
  const basis = (alpha, i) =>
    alphas.reduce((p, other, j) => (i === j ? p : (p * (alpha - other)) / (alphas[i] - other)), 1);
  return (set) => {
    const values = set.size ? bySet.get(key(set)) : [];
    return (alpha) => values.reduce((sum, value, i) => sum + value * basis(alpha, i), 0);
  };
}

function write(output, value) {
  const size = Math.abs(value);
  const digits = size < 1e-4 ? size.toExponential(3) : size >= 1e4 ? size.toFixed(0) : size.toPrecision(4);
  output.textContent = value ? (value > 0 ? "+" : "−") + digits : "0";
  output.dataset.value = value;
  output.className = value > 0 ? "positive" : value < 0 ? "negative" : "";
}

function drawCurve(curve, alpha) {
  const values = Array.from({ length: 51 }, (_, at) => curve(at / 50));
  const low = Math.min(0, ...values);
  const span = Math.max(0, ...values) - low || 1;
  const y = (value) => 78 - (72 * (value - low)) / span;
  const set = (selector, attributes) => {
    for (const [name, value] of Object.entries(attributes)) one(selector).setAttribute(name, value);
  };
  set("#curve line", { y1: y(0), y2: y(0) });
  set("#curve polyline", { points: values.map((value, at) => `${6 * at},${y(value)}`).join(" ") });
  set("#curve circle", { cx: 300 * alpha, cy: y(curve(alpha)) });
}

function start(data) {
  const curveOf = data.table ? fromTable(data.table, data.depth) : fromCurves(data.curves);
  const offered = data.sets.map((nodes) => curveOf(new Set(nodes)));
  const [nodes, rows, slider] = [all(".node"), all(".set"), one("#alpha")];
  const drawn = new Set(nodes.map((node) => Number(node.dataset.node)));
  let alpha = data.alpha; // kept apart from the slider, which rounds to its steps
  let chosen, curve;

  function showNumbers() {
    const value = curve(alpha);
    write(one("#relevance"), value);
    write(one("#inside"), curve(0));
    write(one("#touching"), curve(1));
    rows.forEach((row, at) => {
      write(row.querySelector("output"), offered[at]("fixed" in row.dataset ? data.alpha : alpha));
    });
    const total = Number(data.total.toPrecision(4));
    const share = `${((100 * value) / data.total).toFixed(1)}% of all walks, which sum to ${total}`;
    one("#share").textContent = data.total ? share.replaceAll("-", "−") : "All walks sum to 0";
    one("#alpha-value").textContent = alpha;
    drawCurve(curve, alpha);
  }

  function describe(members) {
    if (!members.length) return `No ${data.noun}s yet. Click one to start.`;
    const hidden = members.filter((node) => !drawn.has(node)).length;
    return (
      members.slice(0, 20).map((node) => quoted(data.names[node])).join(", ") +
      (members.length > 20 ? ` and ${members.length - 20} more` : "") +
      (hidden ? ` (${hidden} not drawn)` : "")
    );
  }

  function choose(members) {
    chosen = new Set(members);
    curve = curveOf(chosen);
    for (const node of nodes) node.setAttribute("aria-checked", chosen.has(Number(node.dataset.node)));
    for (const halo of all(".halo")) {
      halo.classList.toggle("on", halo.dataset.nodes.split(" ").every((node) => chosen.has(Number(node))));
    }
    rows.forEach((row, at) => row.setAttribute("aria-pressed", key(data.sets[at]) === key(chosen)));
    one("#members").textContent = describe(sorted(chosen));
    showNumbers();
  }

  function toggle(node) {
    if (!data.table) choose(key(chosen) === key([node]) ? [] : [node]);
    else choose(chosen.delete(node) ? chosen : chosen.add(node));
  }

  // The picture is one stop for Tab, and the arrow keys move within it.
  function focus(at) {
    nodes.forEach((node, other) => node.setAttribute("tabindex", other === at ? 0 : -1));
    nodes[at].focus({ preventScroll: true });
  }

  nodes[0].setAttribute("tabindex", 0);
  nodes.forEach((node, at) => {
    node.addEventListener("click", () => {
      focus(at);
      toggle(Number(node.dataset.node));
    });
    node.addEventListener("keydown", (event) => {
      if (event.key === " " || event.key === "Enter") toggle(Number(node.dataset.node));
      else if (event.key in ARROWS) focus((at + ARROWS[event.key] + nodes.length) % nodes.length);
      else return;
      event.preventDefault();
    });
  });
  rows.forEach((row, at) => row.addEventListener("click", () => choose(data.sets[at])));
  all(".walk").forEach((box, at) => {
    const show = () => all(".trail")[at].classList.toggle("on", box.checked);
    box.addEventListener("change", show);
    show();
  });
  one("#clear").addEventListener("click", () => choose([]));
  slider.value = alpha;
  slider.addEventListener("input", () => {
    alpha = slider.valueAsNumber;
    showNumbers();
  });
  choose(data.opening);
}

const data = JSON.parse(one("#data").textContent);
if (data.format === FORMAT) {
  start(data);
} else {
  one("#problem").textContent = `The data has format ${data.format}, and this page reads format ${FORMAT}. Write the report again.`;
  one("#problem").hidden = false;
}
