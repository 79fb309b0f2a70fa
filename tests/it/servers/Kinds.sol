// SPDX-License-Identifier: MIT OR Apache-2.0
pragma solidity ^0.8.0;

/// Emits every kind of argument, with values at the ends of their ranges.
contract Kinds {
    enum Side { Buy, Sell }
    struct Leg { address token; int128 amount; }
    struct Order { Side side; string note; Leg[] legs; bytes2[2] tags; }

    event Whole(uint8 indexed tiny, uint56 small, uint64 word, uint72 wide, uint256 widest);
    event Signed(int8 indexed tiny, int64 word, int72 wide, int256 indexed widest);
    event Words(bool indexed flag, address indexed who, bytes32 indexed id, bytes1 first, Side side, function() external call);
    event Dynamic(string text, bytes blob, string empty);
    event Hashed(string indexed text, uint256[] indexed list, Leg indexed leg);
    event Lists(uint256[] amounts, int16[2][] pairs, string[] texts, bool[] none);
    event Placed(Order order, Leg leg);
    event Paid(uint256 amount);
    event Paid(address indexed to, uint256 amount);
    event Clash(uint32 timestamp, uint32 log_index, uint32 chain, uint32 xmin, uint32, uint32 from, uint32 From);
    event Bare();

    function numbers() public {
        emit Whole(255, type(uint56).max, type(uint64).max, type(uint72).max, type(uint256).max);
        emit Whole(0, 0, 0, 0, 0);
        emit Signed(type(int8).min, type(int64).min, type(int72).min, type(int256).min);
        emit Signed(type(int8).max, type(int64).max, -1, type(int256).max);
        emit Words(true, msg.sender, keccak256("id"), 0xab, Side.Sell, this.numbers);
        emit Paid(1);
        emit Paid(msg.sender, 2);
        emit Clash(1, 2, 3, 4, 5, 6, 7);
        emit Bare();
    }

    function lists() public {
        emit Dynamic(unicode"=SUM(A1), \"é\"\n'; DROP TABLE x; --", hex"00ff10", "");
        uint256[] memory amounts = new uint256[](2);
        amounts[0] = type(uint256).max;
        emit Hashed("text", amounts, Leg(msg.sender, -5));
        int16[2][] memory pairs = new int16[2][](2);
        pairs[1] = [int16(-32768), 7];
        string[] memory texts = new string[](2);
        texts[1] = "a \"text\" that is longer than one word\x00";
        emit Lists(amounts, pairs, texts, new bool[](0));
    }

    function order() public {
        Leg[] memory legs = new Leg[](2);
        legs[0] = Leg(address(this), type(int128).min);
        emit Placed(Order(Side.Sell, "note", legs, [bytes2(0x0102), 0xffff]), Leg(msg.sender, 9));
    }

    /// The first topic of `Paid(uint256)`, with half a word of data.
    function misfit() public {
        bytes32 topic = keccak256("Paid(uint256)");
        assembly { log1(0, 16, topic) }
    }
}
