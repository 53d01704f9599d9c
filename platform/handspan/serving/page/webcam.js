// A camera, and the stream that its frames go to. One frame is on its way at a time, and is shown with its own answer.
const SILENT_MS = 5000;

class Webcam {
  // `onAnswer` gets each frame with its reply, and `onEnd` what went wrong.
  constructor(onAnswer, onEnd) {
    Object.assign(this, {onAnswer, onEnd, stopped: false});
    this.video = Object.assign(document.createElement("video"), {muted: true, playsInline: true});
  }

  async open() {
    const stream = this.video.srcObject = await navigator.mediaDevices.getUserMedia({video: {width: 640}});
    if (this.stopped) return this.stop();
    stream.getVideoTracks()[0].onended = () => this.fail("The webcam was unplugged or switched off.");
    await this.video.play();
  }

  connect(query, token) {
    this.hangUp();
    const url = new URL(`v1/stream?${query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const hex = [...new TextEncoder().encode(token)].map(byte => byte.toString(16).padStart(2, "0")).join("");
    const socket = this.socket = new WebSocket(url, ["handspan", ...(hex ? [`bearer.${hex}`] : [])]);
    socket.onopen = () => this.sendNext(socket);
    socket.onclose = event => this.fail(event.reason || "The stream was refused or lost. Try again.");
  }

  sendNext(socket) {
    this.awaitFrame();
    this.video.requestVideoFrameCallback(async now => {
      if (socket !== this.socket) return;
      clearTimeout(this.watch);
      const image = new OffscreenCanvas(this.video.videoWidth, this.video.videoHeight);
      image.getContext("2d").drawImage(this.video, 0, 0);
      const jpeg = await image.convertToBlob({type: "image/jpeg", quality: 0.85});
      if (socket !== this.socket) return;
      socket.onmessage = event => {
        this.onAnswer({image, width: image.width, height: image.height}, JSON.parse(event.data));
        this.sendNext(socket);
      };
      socket.send(JSON.stringify({time_s: now / 1000}));
      socket.send(jpeg);
    });
  }

  // Some cameras just fall silent. A hidden tab gets no frames either, which is no fault.
  awaitFrame() {
    clearTimeout(this.watch);
    const began = performance.now();
    this.watch = setTimeout(() => {
      if (document.hidden || Webcam.shownAt > began) this.awaitFrame();
      else this.fail("The webcam has stopped sending pictures.");
    }, SILENT_MS);
  }

  hangUp() {
    clearTimeout(this.watch);
    if (this.socket) Object.assign(this.socket, {onopen: null, onmessage: null, onclose: null}).close();
    this.socket = null;
  }

  stop() {
    this.stopped = true;
    this.hangUp();
    this.video.srcObject?.getTracks().forEach(track => track.stop());
  }

  fail(cause) {
    if (!this.stopped) this.onEnd(cause);
  }
}
document.addEventListener("visibilitychange", () => { Webcam.shownAt = performance.now(); });
