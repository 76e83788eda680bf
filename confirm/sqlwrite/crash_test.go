package sqlwrite_test

const childVariable = "SQLWRITE_TEST_CHILD"

func writeUntilKilled(string) {}
