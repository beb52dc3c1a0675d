// The plugin that a headless call is given. It needs no installation.
import { shieldOracle1, shieldOracle2 } from "../oracle.js"

const SLASH_COMMAND = /^\/([\w:-]+)(?:\s+(.*))?$/s

export default {
  id: "ralph-loop.headless",

  server: async () => shieldOracle1(),

  async setup(host) {
    if (!host.session) return // This is version 1.
    await shieldOracle2(host)
    await expandCommands(host)
    await interruptAtExit(host)
  },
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
    if (!whole) return
    typed = { sessionID, prompt }
    await host.session.command({ sessionID, name, text }).catch((error) => {
      if (prompt.text === whole) throw error
    }).finally(() => (typed = undefined))
  })
}

// A turn that is cut short by an exit would go on by itself at the shared service's next start.
// So it is interrupted first, and only then does OpenCode hear that it should shut down.
async function interruptAtExit(host) {
  const sessions = new Set()
  await host.session.hook("prompt", ({ sessionID }) => void sessions.add(sessionID))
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
