# A version 1 file with every key. It must open in every later release.
version: 1
shadow: false
servers:
  files:
    command: [mcp-server-filesystem, /data]
    env: {LANG: C}
    allow: [sampling, roots]
    protocol: old
  github:
    url: https://mcp.example.com/
    headers: {Authorization: "Bearer ${GITHUB_TOKEN}"}
    prefix: gh_
callers:
  tokens:
    ann: {token: "${ANN_TOKEN}", scopes: [support], claims: {tenant: 7}}
  oidc: {issuer: "https://id.example.com", audience: shop, caller_claim: email}
  resource: https://mcp.example.com/
  advertise_scopes: [support]
state: {url: "redis://127.0.0.1:6379/0", service: shop}
audit:
  path: audit.jsonl
  key: ${AUDIT_KEY}
  signing_key: audit.pem
  checkpoint_interval: 30s
  sync: true
pins: tools.lock
approver: inbox
inbox:
  listen: 127.0.0.1:8090
  approvers: {ann: "${ANN_INBOX_TOKEN}"}
  webhook: ${CHAT_URL}
  url: https://inbox.example.com/
  wait: 2s
defaults:
  rate: 600/minute
  concurrency: {limit: 8}
  timeout: 30s
  max_output: 1MiB
  max_arguments: 256KiB
  validate: strict
  normalize: true
  skip_unsupported_patterns: true
  confirm_timeout: 10m
  preview_first: true
redact:
  secrets: true
  personal: [card, iban]
  patterns: {ticket: 'T-\d{8}'}
  shadow: false
flow:
  known: ["*@example.com", acme/internal]
  trust_task: false
  mark_for: 12h
  remember_for: 7d
  shadow: false
root: .
grants:
  - capabilities: [files]
    operations: [read]
    tools: [read_text_file]
    resources: ["file:docs/**"]
    deny_operations: [write]
    deny_resources: ["file:**/.env"]
scopes:
  support:
    - {capabilities: [files], operations: [read], resources: ["file:tickets/**"]}
tools:
  read_text_file:
    capability: files
    operation: read
    resources: ["file:{path}"]
    filtered: false
    refuse: {argument: path, pattern: '\.bak$', message: Backups are out of date.}
    private: true
    concurrency: 2
  search_contacts:
    vouches: ["contacts[].email"]
    redact: false
    shadow: true
  gh_add_issue_comment:
    when:
      - args.owner == "acme"
      - {if: size(args.body) < 2000, message: Keep it short., shadow: true}
    sends_to: ["{owner}/{repo}"]
    public: args.repo != "internal"
  refund:
    scopes: [support]
    visible: caller.claims.tenant == 7
    during: {days: [mon, fri], from: "09:00", to: "18:00", timezone: Europe/Berlin}
    confirm: args.cents > 5000
    approver: ask
    budget: {spend: args.cents, limit: 100000/day, per: everyone, name: money, message: Ask finance., shadow: false}
    rate: {limit: 10/minute, per: caller, message: Slow down., shadow: false}
    concurrency: {limit: 1, per: everyone}
    log: [cents]
    message: See the refund rules.
    unsafe_big_integers: true
resources:
  - repo://acme/**
  - {uri: "repo://acme/payroll/**", private: true}
  - {deny: "repo://acme/keys/**"}
prompts: [summarize]
unguarded_methods: [shop/ping]
