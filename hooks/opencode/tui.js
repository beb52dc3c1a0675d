// Runs in OpenCode 2's terminal interface. It shows toasts and the status line, and tells the
// service who is watching, and with which environment.
import { hostname } from "node:os"
import { createElement, insert, setProp } from "@opentui/solid"
import { createSignal } from "solid-js"
import { CHANNEL } from "./channel.js"

const REPORT_MS = 1000

export default {
  id: "ralph-loop.terminal",

  setup({ client, data, ui }) {
    const [line, setLine] = createSignal({})
    const shown = () => ui.router.current().sessionID
    const location = () => data.session.get(shown())?.location ?? data.location.default()

    async function report() {
      const sessionID = shown() ?? ""
      const facts = { sessionID, pid: process.pid, machine: hostname(), env: { ...process.env } }
      const asked = client.rpc(CHANNEL).terminal(facts, { location: location() })
      setLine({ sessionID, text: (await asked.catch(() => ({}))).status })
    }

    const stopListening = data.on(`rpc.${CHANNEL.id}.show`, (event) => {
      if (event.location.directory !== location().directory) return
      const { toast, from, to } = event.data
      if (toast) ui.toast.show(toast)
      if (to && shown() === from) ui.router.navigate({ type: "session", sessionID: to })
      report()
    })

    ui.slot({
      append: "session.composer.top",
      render(slot) {
        const box = createElement("box")
        setProp(box, "paddingLeft", 3)
        insert(box, () => {
          if (line().sessionID !== slot.sessionID || !line().text) return null
          const text = createElement("text")
          setProp(text, "fg", "#c98a2b")
          insert(text, line().text)
          return text
        })
        return box
      },
    })

    const timer = setInterval(report, REPORT_MS)
    report()
    return () => {
      clearInterval(timer)
      stopListening()
    }
  },
}
