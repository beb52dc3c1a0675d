// The plugin that a headless call is given. It needs no installation.
import { appendFileSync, readFileSync } from "node:fs"
import { shieldOracle1, shieldOracle2 } from "../oracle.js"
import { sealProject } from "./seal.js"

if (process.env.OPENCODE_DISABLE_PROJECT_CONFIG) sealProject()

const SLASH_COMMAND = /^\/([\w:-]+)(?:\s+(.*))?$/s

export default {
  id: "ralph-loop.headless",

  async server() {
    // It only had to last until the plugins were loaded.
    if (process.env.RALPH_LOOP_QUICK_START) delete process.env.npm_config_fetch_retries
    return { ...shieldOracle1(), "shell.env": async (_, { env }) => addVariables(env) }
  },

  // This runs again in mid-turn if the agent changes the project's plugins.
  async setup(host) {
    if (!host.session) return // This is version 1.
    await shieldOracle2(host)
    await expandCommands(host)
    await interruptAtExit(host)
    await host.shell.hook("create.before", ({ env }) => addVariables(env))
    if (!process.env.RALPH_LOOP_USAGE_FILE) return
    const stop = new AbortController()
    reportUnprintedUsage(host, stop.signal).catch(() => {}) // It fails only at the shutdown.
    return () => stop.abort()
  },
}

// A server takes many turns, so each turn's variables come in a file.
function addVariables(env) {
  const file = process.env.RALPH_LOOP_VARIABLES_FILE
  if (file) Object.assign(env, JSON.parse(readFileSync(file, "utf8")))
}

async function isSubagent(host, sessionID) {
  return Boolean((await host.session.get({ sessionID })).parentID)
}

// `run` cannot name a command. So the command is run here, and its prompt replaces the typed one.
function expandCommands(host) {
  let typed
  return host.session.hook("prompt", async ({ sessionID, prompt }) => {
    if (typed?.sessionID === sessionID) {
      Object.assign(typed.prompt, prompt)
      throw new Error("This prompt is sent in place of its command.")
    }
    const [whole, name, text = ""] = SLASH_COMMAND.exec(prompt.text) ?? []
    if (!whole || (await isSubagent(host, sessionID))) return
    typed = { sessionID, prompt }
    try {
      await host.session.command({ sessionID, name, text })
    } catch (error) {
      if (prompt.text === whole) throw error
    } finally {
      typed = undefined
    }
  })
}

// `run` prints nothing of what subagents and compactions spend.
async function reportUnprintedUsage(host, signal) {
  for await (const { type, data } of host.event.subscribe({ signal })) {
    if (!data?.tokens || !/^session\.(step|compaction)\./.test(type)) continue
    if (type.includes("step") && !(await isSubagent(host, data.sessionID))) continue
    const usage = { tokens: data.tokens, cost: data.cost }
    appendFileSync(process.env.RALPH_LOOP_USAGE_FILE, JSON.stringify(usage) + "\n")
  }
}

// A turn that is cut short by an exit would go on by itself at the shared service's next start.
// So it is interrupted first, and only then does OpenCode hear that it should shut down.
async function interruptAtExit(host) {
  const sessions = new Set()
  for (const hook of ["prompt", "context"]) {
    await host.session.hook(hook, ({ sessionID }) => void sessions.add(sessionID))
  }
  const end = (sessionID) =>
    host.session.interrupt({ sessionID }).then(() => host.session.wait({ sessionID }))
  const interrupt = () => Promise.allSettled([...sessions].map(end))
  const exits = [[process, "SIGTERM"], [process.stdin, "end"], [process.stdin, "close"]]
  for (const [source, event] of exits) {
    for (const shutDown of source.listeners(event)) {
      source.off(event, shutDown)
      source.on(event, () => interrupt().then(() => shutDown(event)))
    }
  }
}
