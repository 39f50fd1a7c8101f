// @ts-check
// This extension runs inside Pi, in a worker's sandbox. It applies the settings for which Pi has no flag, and tells the
// office about failed tool calls.

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
// @ts-ignore: Pi provides this module.
import { createBashToolDefinition, createEditToolDefinition, createWriteToolDefinition } from "@earendil-works/pi-coding-agent";

/**
 * @typedef {Record<string, any>} Json
 * @typedef {{toolName: string, input: {timeout?: number}, content: Json[], isError: boolean}} CallEvent
 * @typedef {{
 *   on(name: "tool_execution_start" | "tool_call" | "tool_result" | "tool_execution_end", handle: (event: CallEvent) => unknown): void,
 *   registerTool(definition: Json): void,
 *   getAllTools(): {name: string, parameters: Json}[],
 * }} Pi
 */

/** @type {{body: Json, usualSeconds: number, mostSeconds: number, guest: string, isGemini: boolean, staleReasoning: string}} */
const settings = JSON.parse("SETTINGS");

/**
 * Runs the `office` command and returns its output, which is empty if the office can't be reached.
 * @param {string[]} args
 * @returns {Promise<string>}
 */
const office = (...args) => new Promise((resolve) => execFile(settings.guest, ["office", ...args], (_, text) => resolve(text)));

/** The digests of the reasoning that the provider has refused. @type {Set<string>} */
const stale = new Set();

/**
 * Removes the reasoning that the provider has rejected from a request of any protocol, and returns whether there was any.
 * @param {Json} request
 * @param {boolean} all Whether all of the request's reasoning is stale from now on.
 */
function dropReasoning(request, all) {
  let dropped = false;
  const isStale = (/** @type {Json} */ reasoning) => {
    const digest = createHash("sha256").update(JSON.stringify(reasoning)).digest("base64");
    const found = (all ? stale.add(digest) : stale).has(digest);
    dropped ||= found;
    return found;
  };
  for (const message of request.messages ?? []) {
    if (message.reasoning_details && isStale(message.reasoning_details)) {
      delete message.reasoning_details;
    }
    if (message.role === "assistant" && Array.isArray(message.content)) {
      const kept = message.content.filter((/** @type {Json} */ block) => !(block.type.endsWith("thinking") && isStale(block)));
      message.content = kept.length > 0 ? kept : [{ type: "text", text: "(no reply)" }];
    }
  }
  let orphaned = false;
  request.input &&= request.input.filter((/** @type {Json} */ item) => {
    if (item.type === "reasoning") {
      orphaned = isStale(item);
      return !orphaned;
    }
    orphaned &&= item.role !== "user" && item.output === undefined;
    if (orphaned) {
      delete item.id; // Given this id, OpenAI would demand the reasoning that came with it.
    }
    return true;
  });
  return dropped;
}

/** Whether OpenAI has refused to summarize reasoning, a feature that only verified organizations get. */
let summaryRefused = false;

/**
 * Removes from a request the optional parts that a provider's error complains of, and returns whether there were any.
 * @param {Json} request
 * @param {string} complaint
 */
function dropRejected(request, complaint) {
  if (request.reasoning?.summary && complaint.includes("reasoning.summary")) {
    summaryRefused = true;
    return delete request.reasoning.summary;
  }
  return new RegExp(settings.staleReasoning, "i").test(complaint) && dropReasoning(request, true);
}

/** Signatures by call id. Gemini requires each call's signature in later requests, but Pi drops it. @type {Map<string, Json>} */
const signatures = new Map();

/** @param {Json} request */
function signCalls(request) {
  for (const { tool_calls: calls } of request.messages) {
    for (const [i, call] of (calls ?? []).entries()) {
      // Google documents this dummy value for a call whose signature is lost, as happens when Pi restarts.
      call.extra_content = signatures.get(call.id) ?? (i === 0 ? { google: { thought_signature: "skip_thought_signature_validator" } } : undefined);
    }
  }
}

/**
 * Saves the signatures from a line of Gemini's stream. It also adds thinking to the output tokens, since Gemini counts it only in the total.
 * @param {string} line
 */
function readGeminiLine(line) {
  if (!/^data: ?\{/.test(line)) {
    return line;
  }
  const chunk = JSON.parse(line.slice("data:".length));
  for (const call of chunk.choices?.[0]?.delta?.tool_calls ?? []) {
    if (call.id && call.extra_content) {
      signatures.set(call.id, call.extra_content);
    }
  }
  if (chunk.usage?.total_tokens) {
    chunk.usage.completion_tokens = chunk.usage.total_tokens - chunk.usage.prompt_tokens;
  }
  return `data: ${JSON.stringify(chunk)}`;
}

/**
 * Wraps fetch to edit model requests. Pi's own hook sees neither requests for summaries nor the provider's answer.
 * @param {typeof fetch} send
 * @returns {typeof fetch}
 */
const adapting = (send) => async (url, options) => {
  if (typeof options?.body !== "string" || !/\/(messages|chat\/completions|responses)(\?|$)/.test(String(url))) {
    return send(url, options);
  }
  // Remove fallbacks, with which Anthropic would let another model answer when the requested model refuses.
  const request = { ...JSON.parse(options.body), ...settings.body, fallbacks: undefined };
  const post = () => send(url, { ...options, body: JSON.stringify(request) });
  dropReasoning(request, false);
  if (summaryRefused) {
    delete request.reasoning?.summary;
  }
  if (settings.isGemini) {
    signCalls(request);
  }
  let answer = await post();
  while ([400, 404, 422].includes(answer.status) && dropRejected(request, await answer.clone().text())) {
    answer = await post();
  }
  if (answer.ok && settings.isGemini) {
    const stream = (await answer.text()).split(/\r?\n/).map(readGeminiLine).join("\n");
    return new Response(stream, { headers: { "content-type": "text/event-stream" } });
  }
  return answer;
};

/**
 * Empties a tool's schema while Pi validates a call, since Pi would reject arguments that the office accepts, such as "200k".
 * @param {Json} schema
 * @returns {() => void} A function that restores the schema.
 */
function suspend(schema) {
  const rules = { ...schema };
  for (const rule of Object.keys(rules)) {
    delete schema[rule];
  }
  return () => Object.assign(schema, rules);
}

/** @param {Pi} pi */
export default function (pi) {
  globalThis.fetch = adapting(globalThis.fetch);
  // Pi runs all of a reply's calls in order if any of them is to a sequential tool. So mark these tools as sequential.
  for (const define of [createBashToolDefinition, createEditToolDefinition, createWriteToolDefinition]) {
    pi.registerTool({ ...define(process.cwd()), executionMode: "sequential" });
  }
  let restore = () => {};
  pi.on("tool_execution_start", (event) => {
    const tool = pi.getAllTools().find((tool) => tool.name === event.toolName && tool.name.startsWith("mcp__office__"));
    restore = suspend(tool?.parameters ?? {});
  });
  pi.on("tool_call", (event) => {
    restore();
    if (event.toolName === "bash") {
      event.input.timeout = Math.min(event.input.timeout || settings.usualSeconds, settings.mostSeconds);
    }
  });
  pi.on("tool_result", async (event) => {
    const blocked = event.toolName === "bash" ? await office("--blocked") : "";
    return blocked ? { content: [{ type: "text", text: blocked }, ...event.content] } : undefined;
  });
  pi.on("tool_execution_end", async (event) => {
    restore();
    if (event.isError) {
      await office("--failed", event.toolName);
    }
  });
}
