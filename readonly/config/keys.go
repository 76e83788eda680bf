package config

import (
	"cmp"
	"crypto/sha256"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/file/auditpath"
	"github.com/mcpguard/mcpguard/internal/file/document"
	"github.com/mcpguard/mcpguard/readonly"
)

// SafeDB's bounds.
const (
	maxRows      = 100_000
	maxTimeoutMS = 600_000
)

func parse(data []byte, isJSON bool, lookup func(string) (string, bool)) (*Config, error) {
	root, err := document.Parse(data, isJSON, lookup)
	if err != nil {
		return nil, err
	}
	c := &Config{digest: new(sha256.Sum256(data))}
	top := root.Section("database", "safety", "access", "masking", "audit", "discovery", "tools", "writes", "lock", "state")
	ssl := c.readDatabase(top.Get("database"))
	c.readSafety(top.Get("safety"))
	c.readMasking(top.Get("masking"))
	c.readAccess(top.Get("access"))
	c.Policy.Discovery = top.Get("discovery").Flag(false)
	c.Policy.Lock = top.Get("lock").Name()
	c.State = readState(top.Get("state"))
	c.readTools(top.Get("tools"), top.Get("writes"))
	c.readWrites(top.Get("writes"), ssl)
	auditPath := readAuditPath(top.Get("audit").Section("path").Get("path"))
	c.AuditPath, c.AuditPathIsDefault = cmp.Or(auditPath, "safedb-audit.jsonl"), auditPath == ""
	if root.Err() != nil {
		return nil, root.Err()
	}
	if err := c.Policy.Validate(); err != nil {
		return nil, c.inFileTerms(document.Errorf(top.Get("access").Line(), "access is not valid: %w", err))
	}
	return c, nil
}

func (c *Config) readSafety(v document.Value) {
	s := v.Section("default_limit", "max_limit", "statement_timeout_ms", "allow_explain",
		"max_result_bytes", "max_concurrent_queries", "extra_functions", "lookup_budget")
	p := &c.Policy
	p.MaxRows = cmp.Or(s.Get("max_limit").Number(maxRows), 1000)
	p.DefaultRows = cmp.Or(s.Get("default_limit").Number(maxRows), min(100, p.MaxRows))
	if p.DefaultRows > p.MaxRows {
		s.Get("default_limit").Fail("is above max_limit, which is %d", p.MaxRows)
	}
	p.Timeout = time.Duration(cmp.Or(s.Get("statement_timeout_ms").Number(maxTimeoutMS), 5000)) * time.Millisecond
	p.AllowExplain = s.Get("allow_explain").Flag(true)
	p.MaxBytes = s.Get("max_result_bytes").Number(1 << 30)
	p.MaxConcurrent = s.Get("max_concurrent_queries").Number(1000)
	p.LookupBudget = rate(s.Get("lookup_budget"), document.Value.Allowance)
	p.Functions = c.names(s.Get("extra_functions"))
}

func (c *Config) readMasking(v document.Value) {
	s := v.Section("hash_salt", "allow_masked_keys")
	if salt := s.Get("hash_salt").Text(); salt != "" {
		c.Policy.HashSalt = readonly.NewSalt(salt)
	}
	c.Policy.AllowMaskedKeys = s.Get("allow_masked_keys").Flag(false)
}

func (c *Config) masks(v document.Value) map[string]readonly.Mask {
	masks, seen := map[string]readonly.Mask{}, map[string]bool{}
	for _, e := range v.Entries() {
		column := c.name(e.Key)
		if seen[strings.ToLower(column)] {
			e.Value.Fail("is given twice")
		}
		seen[strings.ToLower(column)] = true
		masks[column] = readonly.Mask(e.Value.OneOf("redact", "email", "partial", "hash", "hide"))

		// Validating the mask alone gives its error a line.
		alone := readonly.Policy{HashSalt: c.Policy.HashSalt, Schemas: map[string]readonly.SchemaPolicy{
			"": {Masks: map[string]readonly.Mask{column: masks[column]}},
		}}
		if masks[column] == readonly.MaskHash && alone.Validate() != nil {
			e.Value.Fail("is a hash, which needs a random masking.hash_salt of at least 16 bytes")
		}
	}
	return masks
}

func (c *Config) names(v document.Value) (names []string) {
	for _, item := range v.Items() {
		name := c.name(item)
		// Read as one name, a list of tables to deny would deny none of them.
		if item.HasVariable() && strings.Contains(name, ",") {
			item.Fail("gets several names from one variable; give each an entry of its own")
		}
		names = append(names, name)
	}
	return names
}

func readAuditPath(v document.Value) string {
	isStderr, err := auditpath.IsStderr(v.Name(), ".")
	if err != nil {
		v.Fail("%v", err)
	}
	if isStderr {
		return auditpath.Stderr
	}
	return v.Name()
}
