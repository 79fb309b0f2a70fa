// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity ^0.8.0;

/// A token, and a contract that pays out.
contract Shop {
    event Transfer(address indexed from, address indexed to, uint256 value);

    function transfer(address to, uint256 value) external {
        emit Transfer(msg.sender, to, value);
    }

    /// Pays twice, of which the first is undone.
    function payOut(address payable to, uint256 value) external payable {
        try this.payAndFail(to, msg.value) {} catch {}
        to.transfer(value);
    }

    function payAndFail(address payable to, uint256 value) external payable {
        emit Transfer(msg.sender, to, value);
        to.transfer(value);
        revert();
    }
}
