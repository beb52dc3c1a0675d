// The bridge's hooks in OpenCode 1.
import { MARK, complaint, connect } from "./link.js"
import { shieldOracle1 } from "./oracle.js"

export function version1({ client, directory }, setup) {
  // Installed for both the user and the project, the bridge is loaded twice.
  const loaded = (globalThis[Symbol.for(MARK)] ??= new WeakSet())
  if (loaded.has(client)) return {}
  loaded.add(client)

  const perform = (method, options) => {
    const [group, name] = method.split(".")
    return client[group][name](options)
  }
  const complain = (message) => client.tui.showToast({ body: complaint(message) }).catch(() => {})
  const python = connect(setup.python, { version: 1, directory }, perform, complain)

  return {
    ...shieldOracle1(),

    dispose: python.close,

    async config(config) {
      config.command = { ...config.command, ...setup.commands }
      config.agent = { ...config.agent, ...setup.agents }
    },

    async event({ event }) {
      if (setup.events.includes(event.type)) python.tell("event", event)
    },

    async "command.execute.before"(input, { parts }) {
      const texts = parts.filter((part) => part.type === "text")
      const ours = Object.hasOwn(setup.commands, input.command)
      if (ours) await python.vet("command", input, true)
      if (ours) texts[0].text = input.arguments
      for (const part of texts) part.metadata = { ...part.metadata, [MARK]: `/${input.command}` }
    },

    async "chat.message"(_, { message, parts }) {
      const typed = parts.find((part) => part.type === "text" && !part.synthetic && !part.ignored)
      const origin = typed?.metadata?.[MARK]
      if (!typed || origin === "loop") return
      const command = origin?.slice(1)
      const ours = Object.hasOwn(setup.commands, command)
      const { sessionID, id, agent, model } = message
      const input = { sessionID, id, agent, model, command, text: typed.text }
      typed.text = (await python.vet("prompt", input, ours)).text ?? typed.text
    },

    async "shell.env"({ sessionID }, { env }) {
      if (sessionID) Object.assign(env, (await python.ask("shell", { sessionID })).env)
    },

    async "experimental.compaction.autocontinue"({ sessionID }, output) {
      output.enabled &&= (await python.ask("compacted", { sessionID })).follow_up ?? true
    },
  }
}
