// Apicheck reads the report of apidiff -m -incompatible on its standard input. It
// fails if the released docs show a changed name, and the changelog lacks it.
//
//	apicheck MODULE RELEASED-DIRECTORY CHANGELOG
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: apicheck MODULE RELEASED-DIRECTORY CHANGELOG")
	}
	module, releasedDir, changelogPath := args[0], args[1], args[2]

	report, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	changes, err := parseReport(module, string(report))
	if err != nil {
		return err
	}
	released, err := readRelease(os.DirFS(releasedDir))
	if err != nil {
		return err
	}
	changelog, err := os.ReadFile(changelogPath)
	if err != nil {
		return err
	}

	var errs []error
	for _, c := range unannounced(changes, released, string(changelog)) {
		errs = append(errs, fmt.Errorf("%s needs an entry with `%s`, for %s", changelogPath, c.entry(), c.line))
	}
	if errs != nil {
		return errors.Join(errs...)
	}
	fmt.Printf("Incompatible changes: %d. The changelog has each that the released docs show.\n", len(changes))
	return nil
}
