// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity ^0.8.0;

/// A wrapped coin that logs no Transfer for a wrap or an unwrap. It keeps no balances.
contract Wrapped {
    event Transfer(address indexed from, address indexed to, uint256 value);
    event Deposit(address indexed owner, uint256 value);
    event Withdrawal(address indexed owner, uint256 value);

    receive() external payable {
        emit Deposit(msg.sender, msg.value);
    }

    function transfer(address to, uint256 value) external {
        emit Transfer(msg.sender, to, value);
    }

    function withdraw(uint256 value) external {
        payable(msg.sender).transfer(value);
        emit Withdrawal(msg.sender, value);
    }
}

/// A token from before it was usual to index a Transfer's ends.
contract Early {
    event Transfer(address from, address to, uint256 value);

    function transfer(address to, uint256 value) external {
        emit Transfer(msg.sender, to, value);
    }
}
