description: Download from Maven Central
allow:
  - https://repo.maven.apache.org
  - https://repo1.maven.org
mirror:
  - GET,HEAD {url}/**
