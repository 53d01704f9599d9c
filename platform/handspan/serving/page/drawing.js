// The two canvases. `shared` is the reply of /v1/mesh.
const FINGER_COLOURS = ["#d55e00", "#f0e442", "#00b27d", "#56b4e9", "#cc79a7"];
const HAND_COLOURS = [[255, 190, 120], [134, 197, 244], [160, 225, 160], [235, 160, 215], [240, 230, 140], [190, 175, 250]];
const DIM = "#a9b0bb";

const colourOf = (hand, shade = 1) =>
  `rgb(${HAND_COLOURS[(hand.number - 1) % HAND_COLOURS.length].map(part => Math.round(part * shade))})`;
const mean = points => points[0].map((_, axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
const middleOf = points => [0, 1, 2].map(axis => points.map(point => point[axis])).map(along =>
  (Math.min(...along) + Math.max(...along)) / 2);
// Canvas pixels in one of the screen's, so that lines and text have one size on a phone and on a desk.
const density = canvas => canvas.width / (canvas.clientWidth || canvas.width);

function drawSkeleton(pen, points, bones, width) {
  [pen.lineWidth, pen.lineCap] = [width, "round"];
  bones.forEach(([parent, child], at) => {
    pen.strokeStyle = pen.fillStyle = FINGER_COLOURS[at >> 2];
    pen.beginPath();
    pen.moveTo(...points[parent]);
    pen.lineTo(...points[child]);
    pen.stroke();
    pen.beginPath();
    pen.arc(points[child][0], points[child][1], width * 1.1, 0, 7);
    pen.fill();
  });
}

// Above the points, or as near to that as stays on the canvas.
function drawLabel(pen, hand, points) {
  const unit = density(pen.canvas), text = `${hand.number} ${hand.side}`;
  [pen.font, pen.textAlign, pen.textBaseline] = [`bold ${13 * unit}px system-ui`, "center", "middle"];
  const [width, height] = [pen.measureText(text).width + 12 * unit, 20 * unit];
  const within = (value, size, room) => Math.min(Math.max(value, size / 2), room - size / 2);
  const x = within(mean(points)[0], width, pen.canvas.width);
  const y = within(Math.min(...points.map(point => point[1])) - height, height, pen.canvas.height);
  pen.fillStyle = colourOf(hand);
  pen.beginPath();
  pen.roundRect(x - width / 2, y - height / 2, width, height, 4 * unit);
  pen.fill();
  pen.fillStyle = "#14161a";
  pen.fillText(text, x, y);
}

function drawNotice(pen, text) {
  [pen.fillStyle, pen.font, pen.textAlign] = [DIM, `${16 * density(pen.canvas)}px system-ui`, "center"];
  pen.fillText(text, pen.canvas.width / 2, pen.canvas.height / 2);
}

// `picture` has an `image` to draw, and the `width` and `height` that the joints refer to.
function drawPhoto(canvas, picture, box, hands, shared, notice) {
  const size = picture ?? {width: 3, height: 2}, scale = 1200 / Math.max(size.width, size.height);
  [canvas.width, canvas.height] = [size.width * scale, Math.max(size.height * scale, 1)];
  const pen = canvas.getContext("2d"), onCanvas = value => (value + 0.5) * scale;
  if (!picture) return drawNotice(pen, notice);
  pen.drawImage(picture.image, 0, 0, canvas.width, canvas.height);
  const [x1, y1, x2, y2] = box.map(onCanvas);
  [pen.strokeStyle, pen.lineWidth] = ["white", 1.5 * density(canvas)];
  pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
  const joints = hands.map(hand => hand.joints_px.map(point => point.map(onCanvas)));
  joints.forEach(points => drawSkeleton(pen, points, shared.bones, Math.max(5, 2 * density(canvas))));
  hands.forEach((hand, at) => drawLabel(pen, hand, joints[at]));
}

// All hands in one scene, turned about their middle. Faces are painted from far to near.
function drawSpace(canvas, hands, shared, yaw, pitch) {
  const pen = canvas.getContext("2d"), half = canvas.width / 2, unit = density(canvas);
  pen.clearRect(0, 0, canvas.width, canvas.height);
  if (!hands.length) return drawNotice(pen, "Hands appear here in 3D");
  const middles = hands.map(hand => middleOf(hand.vertices_mm)), centre = mean(middles);
  const apartMm = Math.max(...middles.map(middle => Math.hypot(...middle.map((value, axis) => value - centre[axis]))));
  const perMm = half / (125 + apartMm);
  const turn = (a, b, angle) => [a * Math.cos(angle) - b * Math.sin(angle), a * Math.sin(angle) + b * Math.cos(angle)];
  // Unturned, the view is the camera's own, towards the hands.
  const [aside, above] = [Math.atan2(centre[0], centre[2]), Math.atan2(centre[1], Math.hypot(centre[0], centre[2]))];
  const seen = hands.map(hand => hand.vertices_mm.map(vertex => {
    let [x, y, z] = vertex.map((value, axis) => (value - centre[axis]) * perMm);
    [x, z] = turn(x, z, aside);
    [y, z] = turn(y, z, above);
    [x, z] = turn(x, z, yaw);
    [y, z] = turn(y, z, pitch);
    return [half + x, half + y, z];
  }));
  const faces = hands.flatMap((hand, at) => shared.faces[hand.side].flatMap(face => {
    const [a, b, c] = face.map(vertex => seen[at][vertex]);
    const normal = [[1, 2], [2, 0], [0, 1]].map(([i, j]) => (b[i] - a[i]) * (c[j] - a[j]) - (b[j] - a[j]) * (c[i] - a[i]));
    const light = -(0.15 * normal[0] + 0.25 * normal[1] + 0.6 * normal[2]) / Math.hypot(...normal);
    return normal[2] < 0 ? [{a, b, c, depth: a[2] + b[2] + c[2], colour: colourOf(hand, 0.33 + light)}] : [];
  }));
  [pen.lineWidth, pen.lineJoin] = [1, "round"];
  for (const {a, b, c, colour} of faces.sort((one, other) => other.depth - one.depth)) {
    pen.fillStyle = pen.strokeStyle = colour;
    pen.beginPath();
    for (const [x, y] of [a, b, c]) pen.lineTo(x, y);
    pen.closePath();
    pen.fill();
    pen.stroke(); // closes the seams between faces
  }
  hands.forEach((hand, at) => drawLabel(pen, hand, seen[at]));
  [pen.fillStyle, pen.font, pen.textAlign] = [DIM, `${12 * unit}px system-ui`, "left"];
  pen.fillRect(12 * unit, canvas.height - 12 * unit, 50 * perMm, unit);
  pen.fillText("50 mm", 12 * unit, canvas.height - 24 * unit);
}
