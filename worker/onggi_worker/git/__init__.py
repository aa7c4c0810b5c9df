"""Git in a sandbox: cloning, logins and authors."""
