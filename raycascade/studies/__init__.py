"""Study files, their cached stages, seals and audits."""
