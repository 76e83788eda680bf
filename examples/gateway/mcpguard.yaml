version: 1
servers:
  files: {command: [mcp-server-filesystem, "${DATA_DIR}"]}
  everything: {command: [mcp-server-everything]}
audit: {path: audit.jsonl}
tools:
  read_text_file: {when: 'args.path.endsWith(".md")'}
  write_file: {confirm: true, rate: 10/minute}
  trigger-long-running-operation: {}
  trigger-elicitation-request: {}
resources: ["demo://resource/dynamic/text/*"]
prompts: [args-prompt]
