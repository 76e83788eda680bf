package policyops

import "time"

// A Server is one entry of servers, which only the gateway reads. It has either
// a Command or a URL. Env and Headers may hold secrets.
type Server struct {
	Name string
	// Line is where the entry stands in the file.
	Line int

	Command []string
	// Dir is where the command starts: its cwd, or else FileDir, the directory of the file.
	Dir, FileDir string
	Env          map[string]string

	URL     string
	Headers map[string]string

	// Prefix goes before the names of the server's tools.
	Prefix                    string
	AllowSampling, AllowRoots bool
	// Protocol is the generation to speak: "old", "new", or "" for the newest that works.
	Protocol string
	// StartTimeout is zero for the default.
	StartTimeout time.Duration
}
