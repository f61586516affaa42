description: Download Gradle and its plugins; no publishing
allow:
  - https://services.gradle.org
  - https://downloads.gradle.org
  - GET,HEAD https://plugins.gradle.org
  - https://plugins-artifacts.gradle.org
mirror:
  - GET,HEAD {url}/**
