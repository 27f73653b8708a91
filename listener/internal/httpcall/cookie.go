package httpcall

import (
	"net/http"
	"strings"
)

// IBM MQ's REST API keeps a session's token in a cookie, which no other route takes.
const (
	cookieName = "LtpaToken2"
	cookiePath = "/ibmmq/"
)

// SessionCookie returns the cookie that carries a token.
func SessionCookie(token string, overTLS bool) *http.Cookie {
	return &http.Cookie{
		Name: cookieName, Value: token, Path: cookiePath,
		HttpOnly: true, Secure: overTLS, SameSite: http.SameSiteStrictMode,
	}
}

// cookieToken returns the token in a request's cookie, or "".
func cookieToken(r *http.Request) string {
	if !strings.HasPrefix(r.URL.Path, cookiePath) {
		return ""
	}
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return ""
	}
	return cookie.Value
}
