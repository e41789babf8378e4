"""What steers the paddle: the contract, the references and users' controllers."""
