// Plays the heart on a 2D canvas, so that it needs neither WebGL nor a network.
const element = (id) => document.getElementById(id);
const unpack = (text) => new Int16Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const canvas = element("mesh"), slider = element("frame"), layer = canvas.cloneNode();
const frames = player.pictures.length;
for (const surface of Object.values(player.surfaces)) {
  surface.points = unpack(surface.points);
  surface.corners = unpack(surface.corners);
}
let turn = 0.3, tilt = 0.35, playing = true;

function project(surface, frame) {
  const length = surface.points.length / frames, seen = [];
  for (let n = frame * length; n < (frame + 1) * length; n += 3) {
    const [x, y, z] = surface.points.subarray(n, n + 3);
    const across = x * Math.cos(turn) - y * Math.sin(turn);
    const near = x * Math.sin(turn) + y * Math.cos(turn);
    const down = z * Math.cos(tilt) + near * Math.sin(tilt);
    seen.push([0.4 * across, 0.4 * down, 0.4 * (near * Math.cos(tilt) - z * Math.sin(tilt))]);
  }
  return seen;
}

function paint(target, surfaces, frame) {
  const faces = [];
  for (const surface of surfaces) {
    const seen = project(surface, frame);
    for (let n = 0; n < surface.corners.length; n += 3) {
      const [a, b, c] = [0, 1, 2].map((k) => seen[surface.corners[n + k]]);
      const u = b.map((value, k) => value - a[k]), v = c.map((value, k) => value - a[k]);
      const normal = [u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]];
      // The screen's axes are left-handed, so a face that looks at us has a negative z.
      if (normal[2] >= 0) continue;
      const light = 0.4 + 0.6 * Math.max(0, (0.3 * normal[0] + 0.4 * normal[1] - 0.87 * normal[2]) / Math.hypot(...normal));
      faces.push({ corners: [a, b, c], depth: a[2] + b[2] + c[2], colour: surface.colour.map((value) => value * light) });
    }
  }
  const pen = target.getContext("2d");
  pen.clearRect(0, 0, target.width, target.height);
  pen.lineJoin = "round";
  for (const face of faces.sort((first, second) => first.depth - second.depth)) {
    pen.fillStyle = pen.strokeStyle = `rgb(${face.colour})`;
    pen.beginPath();
    for (const [x, y] of face.corners) pen.lineTo(target.width / 2 + x, target.height / 2 + y);
    pen.closePath();
    pen.fill();
    pen.stroke();
  }
}

function show() {
  const frame = Number(slider.value), { lv, rv, myocardium } = player.surfaces;
  paint(canvas, [lv, rv], frame);
  paint(layer, [myocardium], frame);
  const pen = canvas.getContext("2d");
  pen.globalAlpha = 0.35;
  pen.drawImage(layer, 0, 0);
  pen.globalAlpha = 1;
  element("slices").src = player.pictures[frame];
  for (const line of document.querySelectorAll(".now")) {
    line.setAttribute("transform", `translate(${(415 * frame) / (frames - 1)})`);
  }
}

function setPlaying(value) {
  playing = value;
  element("play").textContent = playing ? "Pause" : "Play";
}

element("play").onclick = () => setPlaying(!playing);
slider.oninput = () => { setPlaying(false); show(); };
canvas.onpointermove = (event) => {
  if (!event.buttons) return;
  turn -= event.movementX / 150;
  tilt += event.movementY / 150;
  if (!playing) show();
};
setInterval(() => {
  if (!playing) return;
  slider.value = (Number(slider.value) + 1) % frames;
  show();
}, player.frame_ms);
show();
