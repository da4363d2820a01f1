const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
// Below the server's limit on one message, however much is pasted.
const INPUT_PIECE_BYTES = 16 * 1024;

// The server closes with 4000 plus an HTTP status. Asking again helps only if it was unavailable.
const isRefusal = (code) => code >= 4000 && code !== 4503;

/** A terminal's websocket, which dials again by itself until it is closed. */
export class Connection {
  #address;
  #listener;
  #socket;
  #timer;
  #delay = FIRST_RETRY_MS;

  /** `address()` gives the URL for each attempt; `listener` has output, message, lost and refused. */
  constructor(address, listener) {
    this.#address = address;
    this.#listener = listener;
  }

  open() {
    this.close();
    const socket = (this.#socket = new WebSocket(this.#address()));
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => {
      if (typeof data === "string") {
        const message = JSON.parse(data);
        if (message.type === "attached" || message.type === "paused") this.#delay = FIRST_RETRY_MS;
        this.#listener.message(message);
        return;
      }
      // A browser reads a websocket as fast as it can, so the server waits to hear what was painted.
      this.#listener.output(new Uint8Array(data), () => {
        if (socket === this.#socket) this.tell({ type: "ack", bytes: data.byteLength });
      });
    };
    socket.onclose = ({ code }) => {
      if (isRefusal(code)) return this.#listener.refused();
      this.#timer = setTimeout(() => this.open(), this.#delay);
      this.#delay = Math.min(this.#delay * 2, LONGEST_RETRY_MS);
      this.#listener.lost();
    };
  }

  /** Skip the wait before the next attempt. */
  hurry() {
    if (this.#socket?.readyState === WebSocket.CLOSED) this.open();
  }

  close() {
    clearTimeout(this.#timer);
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = undefined;
  }

  type(bytes) {
    for (let start = 0; start < bytes.length; start += INPUT_PIECE_BYTES) {
      this.#send(bytes.subarray(start, start + INPUT_PIECE_BYTES));
    }
  }

  tell(message) {
    this.#send(JSON.stringify(message));
  }

  #send(data) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(data);
  }
}
