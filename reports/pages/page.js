// Draws a report's lattice views: frames run left to right, and positions bottom to top.
const data = JSON.parse(document.getElementById("data").textContent);
const WIDTH = 750;
const HEIGHT = 500;
const mix = (from, to, share) => `rgb(${from.map((c, i) => c + (to[i] - c) * Math.min(Math.max(share, 0), 1))})`;
const WHITE = [255, 255, 255];

function valueColour(value, largest) {
  if (Number.isNaN(value) || value === Infinity) return "#c000c0";
  if (value === -Infinity) return "#1c2128";
  return mix(WHITE, value < 0 ? [20, 80, 170] : [215, 120, 0], Math.sqrt(Math.abs(value) / largest));
}

function errorColour(overBudget, worst) {
  if (overBudget <= 1) return mix(WHITE, [150, 205, 165], overBudget);
  return mix([250, 170, 150], [150, 10, 10], Math.sqrt(overBudget / worst));
}

function drawMap(view, caption, colourOf) {
  const figure = document.createElement("figure");
  const canvas = figure.appendChild(Object.assign(document.createElement("canvas"), { width: WIDTH, height: HEIGHT }));
  figure.appendChild(document.createElement("figcaption")).textContent = caption;
  const width = WIDTH / Math.ceil(view.frames / view.frameStep);
  const height = HEIGHT / Math.ceil(view.columns / view.columnStep);
  const block = (frame, column) => [Math.floor(frame / view.frameStep), Math.floor(column / view.columnStep)];
  const rectangle = ([x, y]) => [Math.floor(x * width), Math.floor(HEIGHT - (y + 1) * height), Math.ceil(width) + 1, Math.ceil(height) + 1];

  const context = canvas.getContext("2d");
  context.fillStyle = "#c9ced6";
  context.fillRect(0, 0, WIDTH, HEIGHT);
  const cellAt = new Map();
  for (const cell of view.cells) {
    context.fillStyle = colourOf(cell.map(Number));
    context.fillRect(...rectangle(block(cell[0], cell[1])));
    cellAt.set(String(block(cell[0], cell[1])), cell);
  }
  if (view.name === data.stage && data.frame >= 0) {
    const [x, y, w, h] = rectangle(block(data.frame, data.column));
    context.lineWidth = 4;
    context.strokeRect(x + w / 2 - Math.max(w, 18) / 2, y + h / 2 - Math.max(h, 18) / 2, Math.max(w, 18), Math.max(h, 18));
  }

  canvas.onmousemove = (event) => {
    const x = Math.floor((event.offsetX / canvas.clientWidth) * WIDTH / width);
    const y = Math.floor((1 - event.offsetY / canvas.clientHeight) * HEIGHT / height);
    const cell = cellAt.get(String([x, y]));
    document.getElementById("hover").textContent = cell
      ? `frame ${cell[0]}, ${view.axis} ${cell[1]}: reference ${cell[2]}, candidate ${cell[3]}, error ${cell[4]} of budget`
      : "outside the pruned band";
  };
  return figure;
}

function show(view) {
  const largestIn = (field) => view.cells.reduce((most, cell) => (Number.isFinite(+cell[field]) ? Math.max(most, Math.abs(cell[field])) : most), 1e-300);
  const [largest, worst] = [largestIn(2), largestIn(4)];
  document.getElementById("maps").replaceChildren(
    drawMap(view, `reference (blue below 0, orange above; up to ${largest.toPrecision(3)})`, (cell) => valueColour(cell[2], largest)),
    drawMap(view, "candidate (black is -inf; purple is NaN or +inf)", (cell) => valueColour(cell[3], largest)),
    drawMap(view, "error (green within budget, red over it)", (cell) => errorColour(cell[4], worst)),
  );
  const blocks = view.frameStep * view.columnStep > 1 ? ` Each dot is the worst of ${view.frameStep} x ${view.columnStep} cells.` : "";
  document.getElementById("legend").textContent =
    `Frames 0 to ${view.frames - 1} run left to right, and ${view.axis} 0 to ${view.columns - 1} bottom to top. ` +
    `A box marks the first bad cell; grey lies outside the pruned band.${blocks}`;
  for (const button of document.querySelectorAll("#stages button")) button.ariaPressed = button.textContent === view.name;
}

const order = ["blank_score", "symbol_score", "alpha", "beta", "blank_occupancy", "symbol_occupancy", "gradient"];
data.views.sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
for (const view of data.views) {
  const button = Object.assign(document.createElement("button"), { textContent: view.name, onclick: () => show(view) });
  document.getElementById("stages").append(button);
}
show(data.views.find((view) => view.name === data.stage) ?? data.views.at(-1));
