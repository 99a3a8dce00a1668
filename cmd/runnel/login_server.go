package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/spf13/pflag"

	"github.com/runnelhq/runnel/core/iam"
	"github.com/runnelhq/runnel/core/service"
)

// signInFlags are the server's flags for signing users in.
type signInFlags struct {
	oidc    iam.OIDCConfig
	proxies []string
}

func (f *signInFlags) add(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.proxies, "trusted-proxy", nil, "a reverse proxy's IP `address` or CIDR, whose X-Forwarded-For is believed; may be repeated")
	flags.StringVar(&f.oidc.Issuer, "oidc-issuer", "", "an OpenID Connect provider's `URL`")
	flags.StringVar(&f.oidc.ClientID, "oidc-client-id", "", "this server's `id` there; its secret is RUNNEL_OIDC_CLIENT_SECRET")
	flags.StringVar(&f.oidc.RedirectURL, "oidc-redirect-url", "", "this server's `URL` as browsers see it, with "+iam.CallbackPath)
	flags.StringVar(&f.oidc.CAFile, "oidc-ca-file", "", "a PEM `file` with the provider's private CA")
	flags.StringVar(&f.oidc.UsernameClaim, "oidc-username-claim", "preferred_username", "the `claim` that names a new user")
	flags.StringVar(&f.oidc.GroupsClaim, "oidc-groups-claim", "groups", "the `claim` that lists a user's groups")
	flags.StringSliceVar(&f.oidc.Scopes, "oidc-scope", []string{"profile", "email"}, "a `scope` to ask for beside openid; may be repeated")
	flags.StringArrayVar(&f.oidc.Groups, "oidc-group", nil, "`THEIRS=OURS` admits the provider's group into Runnel's, and then no other users; may be repeated")
}

// provider returns nil if the flags name none.
func (f *signInFlags) provider() (*iam.Provider, error) {
	if c := f.oidc; c.Issuer == "" && (c.ClientID != "" || c.RedirectURL != "" || len(c.Groups) > 0) {
		return nil, errors.New("the --oidc flags need --oidc-issuer")
	} else if c.Issuer == "" {
		return nil, nil
	}
	f.oidc.ClientSecret = os.Getenv("RUNNEL_OIDC_CLIENT_SECRET")
	return iam.NewProvider(f.oidc)
}

func (f *signInFlags) trustedProxies() (all []netip.Prefix, _ error) {
	for _, text := range f.proxies {
		prefix, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			prefix = netip.PrefixFrom(address, address.BitLen())
		} else if err != nil {
			return nil, fmt.Errorf("--trusted-proxy %q must be an IP address or a CIDR such as 10.0.0.0/24", text)
		}
		all = append(all, prefix)
	}
	return all, nil
}

// secure readies a server's keys and first user.
func secure(ctx context.Context, s *service.Service) error {
	generated, err := s.Secure(ctx, os.Getenv("RUNNEL_ADMIN_PASSWORD"), os.Getenv("RUNNEL_OLD_MASTER_KEY"))
	if err == nil && generated != "" {
		fmt.Fprintf(os.Stderr, "\nThe user %s has the password %s\nIt is shown only now. Sign in with `runnel login`, and change it with `runnel iam change-password`.\n\n",
			service.FirstUser, generated)
	}
	return err
}
