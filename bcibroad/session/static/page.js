// The page displays the session's state and sends the user's actions. All logic is in Python.
// Names from users and headsets are only ever assigned to textContent.

const ARROWS = { left: "←", right: "→", down: "↓", up: "↑" };
const REPLACED_CLOSE_CODE = 4000;
const TRACE_SECONDS = 5;
const TRACE_SPACING_MICROVOLTS = 100;

const select = (selector) => document.querySelector(selector);
const selectAll = (selector) => [...document.querySelectorAll(selector)];
const getValue = (path) => path.split(".").reduce((value, key) => value?.[key], state);
const formatClass = (name) => `${ARROWS[state.directions[name]]} ${name.replaceAll("_", " ")}`;

let socket;
let state = {};
let traces = [];
let shownCueId;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS(select("#head").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function setVariables(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, value);
}

function sendMessage(type, fields) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type, ...fields }));
}

function connect() {
  socket = new WebSocket(`ws://${location.host}/page${location.search}`);
  socket.onopen = () => (select("#connection").hidden = true);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    // Only the first complete state of a connection has this field.
    if (!("simulated" in state || "simulated" in message)) return;
    ({ state: renderState, traces: renderTraces, feedback: renderFeedback })[message.type](message);
  };
  socket.onclose = ({ code }) => {
    const isReplaced = code === REPLACED_CLOSE_CODE;
    select("#connection span").textContent = isReplaced
      ? "This session is now open in another tab."
      : "The session has ended. Its recordings are saved: run the same command again to resume.";
    select("#connection button").hidden = !isReplaced;
    select("#connection").hidden = false;
    for (const section of selectAll("section")) section.hidden = true;
    if (isReplaced) select("#connection button").focus();
  };
}

// A state message holds only the fields that have changed.
function renderState(changes) {
  const previousScreen = `${state.view} ${state.run?.is_paused}`;
  Object.assign(state, changes);
  for (const element of selectAll("[data-view]")) element.hidden = element.dataset.view !== state.view;
  for (const element of selectAll("[data-show]")) element.hidden = !getValue(element.dataset.show);
  for (const element of selectAll("[data-hide]")) element.hidden = !!getValue(element.dataset.hide);
  for (const element of selectAll("[data-text]")) {
    const value = getValue(element.dataset.text) ?? "";
    const text = "percent" in element.dataset ? `${Math.round(100 * value)}%` : `${value}`;
    if (element.textContent !== text) element.textContent = text;
  }
  for (const button of selectAll("[data-step]")) {
    button.disabled = !state.enabled_steps.includes(button.dataset.step);
    button.ariaCurrent = button.dataset.step === state.step ? "step" : null;
  }
  select("nav").inert = state.view === "run";
  if (changes.directions) renderClasses();
  if (changes.quality) renderQuality(changes.quality);
  if (changes.result) renderResult(changes.result);
  if (changes.run) renderRun(changes.run);
  if (changes.game) renderGame(changes.game);
  if (changes.false_rate) select("#false-rate").value = changes.false_rate;
  if (state.view !== "run" && document.fullscreenElement) document.exitFullscreen();
  if ("simulated" in changes || previousScreen !== `${state.view} ${state.run?.is_paused}`) {
    document.activeElement.blur();
    select("section:not([hidden]) :is(.primary, #board)")?.focus({ preventScroll: true });
  }
}

function renderClasses() {
  const labels = Object.keys(state.directions).map(formatClass);
  select("#classes").replaceChildren(...labels.map((label) => createElement("li", {}, label)));
  select("#evidence").replaceChildren(
    ...labels.map((label) => createElement("label", {}, label, createElement("progress", { value: 0 }))),
  );
}

function renderQuality({ electrodes, advice }) {
  const radius = electrodes.length > 40 ? 8 : 10.5;
  select("#electrodes").replaceChildren(
    ...electrodes.map(({ name, x, y, status }) =>
      createSvgElement(
        "g",
        { class: status, transform: `translate(${100 * x} ${-100 * y})` },
        createSvgElement("circle", { r: radius }),
        createSvgElement("text", { "font-size": 0.72 * radius }, name),
      ),
    ),
  );
  select("#advice").replaceChildren(
    ...advice.map(({ status, text }) => createElement("li", { className: status }, text)),
  );
}

function renderTraces({ microvolts, sfreq }) {
  const length = Math.round(TRACE_SECONDS * sfreq);
  traces = microvolts.map((row, index) => (traces[index] ?? []).concat(row).slice(-length));
  const canvas = select("#traces");
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const context = canvas.getContext("2d");
  const rowHeight = height / (traces.length + 1);
  const labelWidth = 64;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `${Math.min(13, rowHeight + 1)}px system-ui`;
  context.textBaseline = "middle";
  context.fillStyle = getComputedStyle(canvas).getPropertyValue("--muted");
  context.strokeStyle = getComputedStyle(canvas).getPropertyValue("--accent");
  context.beginPath();
  traces.forEach((row, channel) => {
    const center = (channel + 1) * rowHeight;
    context.fillText(state.ch_names[channel], 0, center, labelWidth - 6);
    row.forEach((value, index) => {
      const x = width - ((row.length - index) / length) * (width - labelWidth);
      context[index ? "lineTo" : "moveTo"](x, center - (value / TRACE_SPACING_MICROVOLTS) * rowHeight);
    });
  });
  context.stroke();
}

function renderResult({ score, patterns }) {
  select("#patterns").src = patterns;
  const percentages = Object.entries(score ?? {}).map(([name, value]) => [name, `${100 * value}%`]);
  setVariables(select("#scale"), Object.fromEntries(percentages));
}

function renderRun({ phase, label, cue_id }) {
  select("#cross").hidden = phase !== "fixation";
  if (!label) {
    select("#cue").replaceChildren();
    select("#feedback").hidden = true;
  } else if (cue_id !== shownCueId) {
    shownCueId = cue_id;
    const caption = createElement("small", { elementTiming: "cue" }, label.replaceAll("_", " "));
    select("#cue").replaceChildren(ARROWS[state.directions[label]], caption);
    // A task that is queued in an animation frame runs once that frame has been painted. A hidden
    // tab has no frames, so it confirms no cue and the run pauses.
    requestAnimationFrame(() =>
      setTimeout(() => sendMessage("confirm_cue", { cue_id, unix_time: Date.now() / 1000 })),
    );
  }
}

function renderFeedback({ label, level, evidence, status }) {
  const bar = select("#feedback");
  bar.hidden = !label;
  bar.classList.toggle("correct", label === state.run?.label);
  setVariables(bar, { level });
  selectAll("#evidence progress").forEach((element, index) => (element.value = evidence?.[index] ?? 0));
  select("#status").textContent = status ?? "";
}

function renderGame({ shape, player, star }) {
  setVariables(select("#grid"), { columns: shape[0], rows: shape[1] });
  setVariables(select("#player"), { x: player[0], y: player[1] });
  setVariables(select("#star"), { x: star[0], y: star[1] });
}

document.addEventListener("click", ({ target }) => {
  const { step, action } = target.closest("button")?.dataset ?? {};
  if (step) sendMessage("open_step", { step });
  if (action) sendMessage(action);
  if (action?.startsWith("start_")) document.documentElement.requestFullscreen?.().catch(() => {});
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const direction = event.key.match(/^Arrow(\w+)$/)?.[1].toLowerCase();
  if (state.view === "run" && !state.run.is_paused && [" ", "Escape"].includes(event.key)) {
    event.preventDefault();
    if (!event.repeat) sendMessage("pause_run");
  } else if (direction && state.view === "play" && state.is_demo) {
    event.preventDefault();
    if (!event.repeat) sendMessage("set_imagery", { direction });
  } else if (/^[1-5]$/.test(event.key)) {
    selectAll("nav button")[event.key - 1].click();
  }
});

document.addEventListener("keyup", ({ key }) => {
  if (key.startsWith("Arrow")) sendMessage("set_imagery", { direction: null });
});
window.addEventListener("blur", () => sendMessage("set_imagery", { direction: null }));
document.addEventListener("visibilitychange", () => document.hidden && sendMessage("hidden"));
select("#false-rate").oninput = ({ target }) => sendMessage("set_false_rate", { value: target.valueAsNumber });
select("#connection button").onclick = connect;
connect();
