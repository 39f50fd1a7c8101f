// @ts-check
// Gives Pi the settings for which it has no flag.

/**
 * @typedef {{payload: Record<string, unknown>}} RequestEvent
 * @typedef {{toolName: string, input: {timeout?: number}}} CallEvent
 * @typedef {{
 *   on(name: "before_provider_request", handle: (event: RequestEvent) => object): void,
 *   on(name: "tool_call", handle: (event: CallEvent) => void): void,
 * }} Pi
 */

/** @type {{body: object, usualSeconds: number, mostSeconds: number}} */
const settings = JSON.parse("SETTINGS");

/** @param {Pi} pi */
export default function (pi) {
  // With fallbacks, Anthropic would have another model answer where this one refuses.
  pi.on("before_provider_request", (event) => ({ ...event.payload, ...settings.body, fallbacks: undefined }));
  pi.on("tool_call", (event) => {
    if (event.toolName === "bash") {
      event.input.timeout = Math.min(event.input.timeout || settings.usualSeconds, settings.mostSeconds);
    }
  });
}
