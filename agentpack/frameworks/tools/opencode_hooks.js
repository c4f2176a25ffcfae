// agentpack wrote this file. It runs a package's hooks, each of which answers with `block` or `context`.
import { spawn } from "node:child_process"
import { fileURLToPath } from "node:url"

const HOOKS = __HOOKS__
const TOP = fileURLToPath(new URL("../..", import.meta.url))

function answerOf(hook, input) {
  return new Promise((resolve) => {
    const child = spawn("sh", ["-c", hook.command], { cwd: TOP, timeout: hook.timeout })
    let output = ""
    let errors = ""
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text))
    child.stderr.setEncoding("utf8").on("data", (text) => (errors += text))
    child.on("error", (error) => resolve({ block: String(error) }))
    child.on("close", (status) =>
      resolve(status === 0 ? JSON.parse(output || "{}") : { block: errors || "A hook could not run" }),
    )
    // A hook that could not start has closed its input, and its status says so.
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(input))
  })
}

export const AgentpackHooks = async ({ directory }) => {
  const contexts = new Map()

  async function answers(event, { sessionID, tool }, members) {
    const hooks = (HOOKS[event] ?? []).filter((hook) => !hook.matcher || hook.matcher.split("|").includes(tool))
    const input = { session_id: sessionID, cwd: directory, tool_name: tool, ...members }
    return Promise.all(hooks.map((hook) => answerOf(hook, input)))
  }

  return {
    "tool.execute.before": async (call, { args }) => {
      for (const { block } of await answers("PreToolUse", call, { tool_input: args })) {
        if (block) throw new Error(block)
      }
    },
    "tool.execute.after": async (call, result) => {
      const members = { tool_input: call.args, tool_response: result?.output }
      for (const { context } of await answers("PostToolUse", call, members)) {
        if (context && typeof result?.output === "string") result.output += `\n\n${context}`
      }
    },
    // It fires for every request to the model, and the hooks run once in a session.
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!contexts.has(sessionID)) contexts.set(sessionID, answers("SessionStart", { sessionID }, {}))
      for (const { context } of await contexts.get(sessionID)) {
        if (context) system.push(context)
      }
    },
  }
}
