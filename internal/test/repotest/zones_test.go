package repotest

import (
	"strings"
	"testing"
)

func TestTheProgramsCarryTheirTimeZones(t *testing.T) {
	for _, program := range []string{"gateway", "dbserver"} {
		if !strings.Contains(run(t, "", nil, "go", "list", "-deps", module+"/examples/"+program), "\ntime/tzdata\n") {
			t.Errorf("%s needs the system's zone database", program)
		}
	}
}
