"""What is known of the laws that variables and residuals follow. docs/certificate-laws.md specifies it."""
