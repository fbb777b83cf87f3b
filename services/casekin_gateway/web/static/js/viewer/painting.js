// Samples into pixels, and what is drawn over them.

const [FIRST_LESION, LAST_LESION, CANDIDATE] = [10, 240, 255];
export const COLOURS = { lesion: [0, 150, 255], candidate: [235, 150, 20], guide: [30, 175, 100] };
export const css = (name) => `rgb(${COLOURS[name]})`;
const unit = (value) => (value < 0 ? 0 : value > 1 ? 1 : value);

// A PET alone is dark on light. Over a CT it glows.
export function paint({ data }, { ct, suv }, { top, window: [width, level] }) {
  for (let i = 0, at = 0; at < data.length; i++, at += 4) {
    const heat = suv ? unit(suv[i] / top) : 0;
    const opacity = ct ? Math.min(0.9, 1.3 * heat) : 0;
    const grey = ct
      ? (1 - opacity) * (suv ? 215 : 255) * unit((ct[i] - level) / width + 0.5)
      : 255 * (1 - heat);
    data[at] = grey + opacity * 255 * unit(3 * heat);
    data[at + 1] = grey + opacity * 255 * unit(3 * heat - 1);
    data[at + 2] = grey + opacity * 255 * unit(3 * heat - 2);
    data[at + 3] = 255;
  }
}

export function outline({ data, width }, labels) {
  for (let i = width; i < labels.length - width; i++) {
    const label = labels[i];
    if (label < FIRST_LESION || (label > LAST_LESION && label !== CANDIDATE)) continue;
    if ([i - 1, i + 1, i - width, i + width].some((beside) => labels[beside] !== label))
      data.set(COLOURS[label === CANDIDATE ? "candidate" : "lesion"], 4 * i);
  }
}

export function stretch(pen, image, ...box) {
  const small = new OffscreenCanvas(image.width, image.height);
  small.getContext("2d").putImageData(image, 0, 0);
  pen.drawImage(small, ...box);
}

export function label(pen, text, x, y) {
  Object.assign(pen, { fillStyle: css("guide"), font: "600 14px system-ui", textAlign: "center" });
  pen.fillText(text, x, y);
}

export function letter(pen, [left, right]) {
  const { width, height } = pen.canvas;
  label(pen, left, 10, height / 2);
  label(pen, right, width - 10, height / 2);
}

export function ring(pen, [x, y], radius, colour) {
  Object.assign(pen, { strokeStyle: css(colour), lineWidth: 1.5 });
  pen.beginPath();
  pen.arc(x, y, radius, 0, 7);
  pen.stroke();
}

export function crosshair(pen, [x, y]) {
  pen.fillStyle = css("guide");
  for (const side of [-26, 12]) {
    pen.fillRect(x + side, y, 14, 1.5);
    pen.fillRect(x, y + side, 1.5, 14);
  }
}

// Keeps a canvas at one pixel to the page's. Returns a request to draw it at the next frame.
export function fitted(canvas, draw) {
  let isDue = false;
  const request = () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      const { clientWidth: width, clientHeight: height } = canvas;
      isDue = false;
      if (!width || !height) return;
      if (canvas.width !== width || canvas.height !== height)
        Object.assign(canvas, { width, height });
      draw(canvas.getContext("2d"));
    });
  };
  new ResizeObserver(request).observe(canvas);
  return request;
}
