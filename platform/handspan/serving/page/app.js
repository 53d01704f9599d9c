// The page's state, and what changes it.
const $ = id => document.getElementById(id);
const form = $("form"), photo = $("photo"), space = $("space");
const READY = "Choose a photo, drop one on this page, or start the webcam.";
let file = null, picture = null, hands = [], shared = null, webcam = null, yaw = 0, pitch = 0;
let latest = 0; // counts what was asked, so that a late answer to an earlier question is dropped

const token = () => $("token").value.trim();
const leastScore = () => Number(form.min_score.value.replace(",", ".").trim() || form.min_score.placeholder);

function fields() {
  const given = [...new FormData(form)].filter(([name, value]) => value.trim() && name !== "min_score");
  return [...given, ["min_score", leastScore()], ["mesh", "true"]];
}

function tell(text, isError = false) {
  $("status").textContent = text;
  $("status").className = isError ? "error" : "";
}

async function ask(path, options = {}) {
  const headers = token() ? {Authorization: `Bearer ${token()}`} : {};
  const response = await fetch(path, {...options, headers}).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) {
    $("secured").hidden = false;
    throw new Error("Enter this server's token.");
  }
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.detail ?? `The server answered ${response.status}. Try again.`);
  return reply;
}

async function greet() {
  $("model").textContent = (await ask("v1/model")).model;
  shared ??= await ask("v1/mesh");
}

async function refresh() {
  const mine = ++latest, current = () => mine === latest;
  try {
    if (file) show({}, "Looking for hands…");
    if (!file || !shared) await greet();
    if (!current()) return;
    if (webcam) return webcam.connect(new URLSearchParams(fields()), token());
    if (!file) return tell(READY);
    const body = new FormData();
    for (const [name, value] of [...fields(), ["image", file], ["preview", !picture]]) body.set(name, value);
    const reply = await ask("v1/predict", {method: "POST", body});
    const preview = reply.preview && await previewed(reply.preview);
    if (!current()) return;
    picture ??= preview;
    show(reply);
  } catch (error) {
    if (current()) webcam ? clear(error.message) : show({error: error.message});
  }
}

async function previewed({jpeg, width, height}) {
  const image = await createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), letter => letter.charCodeAt(0))]));
  return {image, width, height};
}

// The server answers for a box whatever is in it, so the score decides here.
function show(reply, text) {
  const all = (reply.hands ?? []).map((hand, at) => ({...hand, number: hand.track_id ?? at + 1}));
  hands = all.filter(hand => hand.score >= leastScore());
  if (reply.model) $("model").textContent = reply.model;
  if (all.length && !hands.length) text = `No hand in this box: the model is ${percent(all[0].score)} sure of one.`;
  tell(reply.error ?? text ?? summaryOf(hands), "error" in reply);
  $("hands").replaceChildren(...hands.map(cardOf));
  $("assumed").textContent = assumptionsOf(hands);
  $("results").hidden = !hands.length && !webcam; // or the form would jump as a live hand comes and goes
  for (const id of ["copy", "json", "csv"]) $(id).disabled = !hands.length;
  $("mark").disabled = !picture;
  draw();
}

function draw() {
  const box = form.box.value.split(/[,;\s]+/).filter(Boolean).map(Number);
  drawPhoto(photo, picture, box, hands, shared, file || webcam ? "" : "Drop a photo here");
  drawSpace(space, hands, shared, yaw, pitch);
}

// Forgets the photo or the webcam, and all that came of it.
function clear(error) {
  latest++;
  webcam?.stop();
  [file, picture, webcam, yaw, pitch, form.box.value, $("webcam").textContent] = [null, null, null, 0, 0, "", "Start webcam"];
  setMarking(false);
  show(error ? {error} : {}, READY);
}

async function open(chosen) {
  if (!chosen) return;
  clear();
  file = chosen;
  show({}, "Looking for hands…");
  const image = await createImageBitmap(chosen).catch(() => null); // if the browser cannot, the server sends a copy
  if (file !== chosen) return;
  picture = image && {image, width: image.width, height: image.height};
  refresh();
}

async function startWebcam() {
  if (!navigator.mediaDevices) return tell("Browsers allow a webcam only on localhost or over HTTPS.", true);
  clear();
  const mine = webcam = new Webcam((frame, reply) => { picture = frame; show(reply); }, clear);
  $("webcam").textContent = "Stop webcam";
  show({}, "Opening the webcam…");
  try {
    await mine.open();
  } catch (error) {
    return mine.fail(`The webcam cannot be opened: ${error.message}`);
  }
  if (webcam === mine) refresh();
}

function setMarking(on) {
  $("mark").setAttribute("aria-pressed", on);
  photo.classList.toggle("marking", on);
}

// A finger that scrolls the page cancels the drag, and `onEnd` is then not called.
function dragging(canvas, onMove, onEnd = () => {}) {
  let start, last;
  const at = event => [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight];
  canvas.onpointerdown = event => { canvas.setPointerCapture(event.pointerId); start = last = at(event); };
  canvas.onpointermove = event => { if (start) { onMove(start, last, at(event), event); last = at(event); } };
  canvas.onpointerup = () => { if (start) onEnd(start, last); start = null; };
  canvas.onpointercancel = () => { start = null; };
}

let boxDrawn = false;
dragging(photo, (start, _, now, event) => {
  if (!picture || (event.pointerType === "touch" && !photo.classList.contains("marking"))) return;
  const corner = pick => [picture.width, picture.height].map((size, axis) => Math.round(pick(start[axis], now[axis]) * size - 0.5));
  [form.box.value, boxDrawn] = [[...corner(Math.min), ...corner(Math.max)].join(","), true];
  draw();
}, (start, end) => {
  const clicked = Math.hypot(end[0] - start[0], end[1] - start[1]) < 0.02, changed = clicked ? form.box.value : boxDrawn;
  boxDrawn = false;
  if (clicked && !file && !webcam) return $("file").click();
  if (clicked) form.box.value = "";
  if (changed) { setMarking(false); refresh(); }
});

function turnBy(right, down) {
  yaw += right;
  pitch += down;
  drawSpace(space, hands, shared, yaw, pitch);
}
dragging(space, (_, last, now) => turnBy(4 * (now[0] - last[0]), 4 * (now[1] - last[1])));
space.onkeydown = event => {
  const step = {ArrowLeft: [-0.2, 0], ArrowRight: [0.2, 0], ArrowUp: [0, -0.2], ArrowDown: [0, 0.2]}[event.key];
  if (step) { event.preventDefault(); turnBy(...step); }
};

const stem = () => file?.name.replace(/\.[^.]*$/, "") || "webcam";
$("json").onclick = () => download(`${stem()}.hands.json`, "application/json", jsonOf($("model").textContent, hands));
$("csv").onclick = () => download(`${stem()}.joints.csv`, "text/csv", csvOf(hands, shared.joint_names));
$("copy").onclick = async () => {
  try {
    await navigator.clipboard.writeText(jsonOf($("model").textContent, hands));
    tell("Copied.");
  } catch {
    tell("This browser does not allow copying here. Download the JSON instead.", true);
  }
};
$("webcam").onclick = () => webcam ? clear() : startWebcam();
$("mark").onclick = () => setMarking(!photo.classList.contains("marking"));
$("file").onchange = ({target}) => {
  open(target.files[0]);
  target.value = ""; // or choosing the same photo again would not count as a change
};
form.onchange = $("token").onchange = refresh;
form.onsubmit = document.ondragover = event => event.preventDefault();
document.ondrop = event => { event.preventDefault(); open(event.dataTransfer.files[0]); };
window.onresize = draw;
show({}, READY);
refresh();
