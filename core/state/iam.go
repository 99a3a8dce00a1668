package state

// AdministratorAccess is the built-in policy. Whoever holds it is an admin.
const AdministratorAccess = "AdministratorAccess"

// IAM says who may sign in, and what they may do. Times are epoch ms.
type IAM struct {
	Users    map[string]*User   `json:"users,omitempty"`
	Groups   map[string]*Group  `json:"groups,omitempty"`
	Policies map[string]*Policy `json:"policies,omitempty"`
}

// User is a person or a program.
type User struct {
	Groups []string `json:"groups,omitempty"`
}

// Group gives its members policies.
type Group struct {
	Policies []string `json:"policies,omitempty"`
}

// Policy is a checked policy document. It is replaced whole, never changed in place.
type Policy struct {
	Version   string      `json:"Version,omitempty"`
	Statement []Statement `json:"Statement"`
}

// Statement allows or denies actions on resources. Both are patterns.
type Statement struct {
	Sid      string   `json:"Sid,omitempty"`
	Effect   string   `json:"Effect"`
	Action   []string `json:"Action"`
	Resource []string `json:"Resource"`
}
