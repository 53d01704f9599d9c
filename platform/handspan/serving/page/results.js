// Hands as words, and as files.
const ASSUMED = {
  intrinsics: "the camera's lens",
  hand_length: "the hand's size",
  box: "that the hand fills the picture",
};
const percent = share => `${Math.round(100 * share)}%`;

function summaryOf(hands) {
  if (hands.length > 2) return `${hands.length} hands.`;
  const one = hand => `${hand.side} hand${hand.track_id || hands.length > 1 ? ` ${hand.number}` : ""}, ` +
    `wrist at ${hand.wrist_mm.map(Math.round).join(", ")} mm`;
  return hands.map(one).join("; ") || "No hand.";
}

function cardOf(hand) {
  const touching = Object.keys(hand.contact).find(finger => hand.contact[finger]);
  const lines = [
    `${percent(hand.score)} sure that it is a hand, and ${percent(hand.side_score)} of its side.`,
    `The wrist is about ${Math.round(Math.hypot(...hand.wrist_mm) / 10)} cm from the camera.`,
    touching ? `The thumb touches the ${touching} finger.` : `The thumb is ${Math.round(hand.pinch_mm.index)} mm from the index finger.`,
    ...(hand.poor_fit ? ["A real hand can hardly take this pose, so it may be wrong."] : []),
  ];
  const card = document.createElement("li"), title = document.createElement("strong");
  title.textContent = `Hand ${hand.number}: ${hand.side}`;
  card.style.borderColor = title.style.color = colourOf(hand);
  card.append(title, ...lines.map(line => Object.assign(document.createElement("div"), {textContent: line})));
  return card;
}

function assumptionsOf(hands) {
  const guessed = Object.keys(ASSUMED).filter(key => key in (hands[0]?.assumed ?? {})).map(key => ASSUMED[key]);
  return guessed.length ? `Guessed: ${guessed.join("; ")}. Distances are rough until you give them below.` : "";
}

function jsonOf(model, hands) {
  return JSON.stringify({model, hands: hands.map(({number, vertices_mm, ...fields}) => fields)});
}

function csvOf(hands, jointNames) {
  const rows = hands.flatMap(hand => jointNames.map((name, at) =>
    [hand.number, hand.side, name, ...hand.joints_px[at], ...hand.joints_mm[at], ...hand.wrist_mm]));
  const header = "hand,side,joint,x_px,y_px,x_mm,y_mm,z_mm,wrist_x_mm,wrist_y_mm,wrist_z_mm";
  return [header, ...rows, ""].join("\n");
}

function download(name, type, text) {
  const link = Object.assign(document.createElement("a"), {download: name, href: URL.createObjectURL(new Blob([text], {type}))});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10000);
}
